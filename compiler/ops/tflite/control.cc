// TFLite's control flow and variables. The reader has turned the variables into plain values, and has put
// each subgraph into an attribute.
#include <absl/cleanup/cleanup.h>

#include <algorithm>

#include "ops/control/iteration.h"
#include "ops/families.h"
#include "ops/known.h"
#include "ops/tflite/builtin.h"

namespace onnxcc::tflite {
namespace {

Values RunSubgraph(const OnnxNode& node, std::string_view name, const Values& arguments) {
  node.MarkRead(name);
  Values results;
  for (const Datum& result : node.scope->Run(name, Outputs(arguments))) results.push_back(result.tensor);
  if (results.empty() || !std::ranges::all_of(results, &Value::defined))
    Invalid("its ", name, " lacks an output");
  return results;
}

// A WHILE says only when to stop. Where that follows from counters, as in a recurrent layer, the trips are
// counted here and the counters become formulas of the trip, so that the slices which they cut have known
// sizes. So `i = 0; while (i < 20) { y = x[i]; i += 2; }` becomes 10 trips of `y = x[2 * trip]`.
class WhileLoop {
 public:
  explicit WhileLoop(const Builtin& op) : op_(op), initial_(op.node.All()) {}

  Outputs Run() {
    const std::optional<int64_t> trips = TryCounting();
    if (!trips) counters_.clear();
    const auto body = [&](const Expr& trip, const Datums& carried) {
      const Values next = Next(AtTrip(trip, Tensors(carried)));
      return Trip{trips ? Value() : Proceeds(next), Outputs(next)};
    };
    const Iteration loop{.trips = trips.value_or(kIndexLimit),
                         .proceed = trips ? Value() : Proceeds(initial_),
                         .initial = Outputs(initial_),
                         .body = body};
    return AtTrip(trips.value_or(0), Tensors(Iterate(loop, *op_.node.scope).carried));
  }

 private:
  static constexpr int64_t kMostCountedTrips = 1 << 16;

  // A carried integer that is start + step * trip.
  struct Induction {
    size_t position;
    int64_t start;
    int64_t step;
  };

  static Values Tensors(const Datums& all) {
    Values tensors;
    for (const Datum& datum : all) tensors.push_back(datum.tensor);
    return tensors;
  }

  static std::optional<Expr> KnownScalar(Value x) {
    const bool is_scalar = !IsFloat(x.dtype()) && Product(x.shape()).AsInt() == 1;
    const std::optional<Exprs> elements = is_scalar ? TryKnownElements(x) : std::nullopt;
    return elements ? std::optional(elements->front()) : std::nullopt;
  }

  // The value of a constant integer, if it is so small that no number of trips takes it out of 32 bits.
  static std::optional<int64_t> ConstantInteger(Value x) {
    constexpr int64_t kLargest = kIndexLimit / (4 * kMostCountedTrips);
    const std::optional<Expr> element =
        IsInteger(x.dtype()) && Bits(x.dtype()) >= 32 ? KnownScalar(x) : std::nullopt;
    return element && Proven(*element >= -kLargest && *element <= kLargest) ? element->AsInt() : std::nullopt;
  }

  Value Proceeds(const Values& carried) const {
    return Reshape(ExpectBool(RunSubgraph(op_.node, "condition", carried)[0]), {});
  }

  // Converters fill a list of tensors by cutting it in two at a counter and joining it again, which can hide
  // that its shape stays. The file still declares that shape, and the run checks it.
  Values Next(const Values& carried) const {
    Values next = RunSubgraph(op_.node, "body", carried);
    if (next.size() != carried.size())
      Invalid("its body has ", next.size(), " outputs, not ", carried.size());
    for (size_t k = 0; k < next.size(); ++k) {
      const Annotation* declared = op_.node.scope->OutputAnnotation(k);
      const Shape& shape = initial_[k].shape();
      if (declared != nullptr && declared->dims && ToShape(*declared->dims) == shape &&
          !StaticDims(next[k].shape()))
        next[k] = Reshape(RequireShape(next[k], shape, "a value that the loop carries"), shape);
    }
    return next;
  }

  Values AtTrip(const Expr& trip, Values carried) const {
    for (const auto& [k, start, step] : counters_)
      carried[k] = Full(initial_[k].shape(), Cast(initial_[k].dtype(), start + step * trip));
    return carried;
  }

  // What it builds and notes is thrown away. A body that fails here fails again, with its message, when it is
  // built for good.
  std::optional<int64_t> TryCounting() {
    const GraphBuilder scratch;
    Strings& notes = op_.node.scope->notes;
    const absl::Cleanup forget = [&notes, count = notes.size()] { notes.resize(count); };
    try {
      return Count();
    } catch (const Error&) {
      return std::nullopt;
    }
  }

  // The first trip suggests each counter's step, and a trip in general must confirm it.
  std::optional<int64_t> Count() {
    Values any;
    for (size_t k = 0; k < initial_.size(); ++k) {
      any.push_back(Parameter(TypeOf(initial_[k])));
      if (const std::optional<int64_t> start = ConstantInteger(initial_[k]))
        counters_.push_back({k, *start, 0});
    }
    const Values second = Next(AtTrip(0, any));
    std::erase_if(counters_, [&](Induction& counter) {
      const std::optional<int64_t> after = ConstantInteger(second[counter.position]);
      counter.step = after.value_or(0) - counter.start;
      return !after;
    });

    const Expr any_trip = Counter("trip", kMostCountedTrips);
    const std::optional<Expr> proceeds = KnownScalar(Proceeds(AtTrip(any_trip, any)));
    int64_t trips = 0;
    while (proceeds && trips < kMostCountedTrips && Proven(Substitute(*proceeds, {any_trip}, {trips})))
      ++trips;
    if (!proceeds || trips == 0 || !Proven(!Substitute(*proceeds, {any_trip}, {trips}))) return std::nullopt;

    const Expr trip = Counter("trip", trips);
    const Values next = Next(AtTrip(trip, any));
    const auto is_confirmed = [&](const Induction& counter) {
      return KnownScalar(next[counter.position]) == counter.start + counter.step * (trip + 1);
    };
    const bool keeps_shapes = std::ranges::equal(next, initial_, {}, &Value::shape, &Value::shape);
    return keeps_shapes && std::ranges::all_of(counters_, is_confirmed) ? std::optional(trips) : std::nullopt;
  }

  const Builtin& op_;
  Values initial_;
  std::vector<Induction> counters_;
};

Outputs CompositeOperator(const Builtin& op) { return RunSubgraph(op.node, "decomposition", op.node.All()); }

// Only the last assignment is a node. Its inputs are the new value, the one before the run, and any initial
// one.
Outputs AssignVariable(const Builtin& op) {
  const Value before = op.node[1];
  const auto fitted = [&](Value x) {
    ExpectSameType(x, before);
    if (StaticDims(x.shape()) && Product(x.shape()) != Product(before.shape()))
      Unsupported("a variable cannot change its size, from ", ShapeText(before.shape()), " to ",
                  ShapeText(x.shape()));
    return Reshape(x, before.shape());
  };
  if (op.node.Has(2)) fitted(op.node[2]);  // The initial value is only checked here.
  return fitted(op.node[0]);
}

}  // namespace

Operators ControlOperators() {
  return {
      Entry("tflite.ASSIGN_VARIABLE", AssignVariable),
      Entry("tflite.IF", [](const Builtin& op) { return FindOperator("If", 1)->formula(op.node); }),
      Entry("tflite.READ_VARIABLE", [](const Builtin& op) { return op.node[0]; }),
      Entry("tflite.STABLEHLO_COMPOSITE", CompositeOperator),
      Entry("tflite.WHILE", [](const Builtin& op) { return WhileLoop(op).Run(); }),
  };
}

}  // namespace onnxcc::tflite
