// Every tensor that an integer layer reads or writes passes through a Quantize and a Dequantize, each a node
// of its own, as in a QDQ file. Movement and loops take the integers between the two:
//
//   y = relu(matmul(x, w))      becomes      y = dq(q(relu(matmul(dq(q(x)), dq(rounded w)))))
#include "quantizer/quantizer.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <cmath>

#include "analysis/grid.h"
#include "ir/builder.h"
#include "ir/rewrite.h"
#include "ir/shape.h"
#include "passes/passes.h"
#include "quantizer/equalize.h"
#include "quantizer/levels.h"
#include "quantizer/rounding.h"
#include "support/error.h"
#include "support/math.h"

namespace onnxcc {
namespace {

// With 4-bit weights, the first and the last layer keep 8 bits if they hold less than this share of all.
constexpr int64_t kSmallLayerShare = 8;
// With weights of this total, a sum of 16-bit data and its bias fit 32 bits. Others need 64, and no dot
// instruction has those.
constexpr double kMostTotalForWideData = 60000;

using NodeSet = absl::flat_hash_set<const Node*>;

// The products whose weights get 4 bits. A depthwise layer has few weights and no others to make up for
// them, and errors in the first and last layers do the most harm.
NodeSet ChooseFourBitLayers(const Layers& layers) {
  std::vector<const Node*> products;
  const std::function<void(const Graph&)> collect = [&](const Graph& graph) {
    for (const auto& node : graph.nodes) {
      if (layers.WeightedProduct(*node)) products.push_back(node.get());
      for (const Graph* region : RegionsOf(*node)) collect(*region);
    }
  };
  collect(layers.graph);
  const auto size_of = [&](const Node* node) {
    return ConstantOf(layers.WeightedProduct(*node)->weight.tensor())->size();
  };
  int64_t total = 0;
  for (const Node* node : products) total += size_of(node);
  NodeSet chosen;
  for (const Node* node : products) {
    const Factors factors = layers.WeightedProduct(*node).value();
    const Indices channels = AxesUsed(factors.weight, Axes(node->value().shape()));
    const bool is_outermost = node == products.front() || node == products.back();
    const bool is_depthwise = AxesUsed(factors.data, channels) == channels;
    const bool is_small = size_of(node) * kSmallLayerShare < total;
    if (!is_depthwise && !(is_outermost && is_small)) chosen.insert(node);
  }
  return chosen;
}

Value Mapped(Value x, const std::function<Expr(const Expr&)>& f) {
  const OriginScope unnamed({});
  return Compute(x.shape(), [&](const Indices& i) { return f(x(i)); });
}

// Forwards the integers where a Quantize undoes the Dequantize before it.
std::optional<Values> WithoutRoundTrip(const Node& node, const Node&) {
  const auto applies = [](const Node& map, Op op) {
    const auto* compute = map.As<ComputeOp>();
    return compute && compute->result.Is(op) && map.inputs.size() == 1 &&
           map.inputs[0].shape() == map.value().shape() &&
           compute->result.operand(0) == map.inputs[0](Axes(map.value().shape()));
  };
  if (!applies(node, Op::kQuantize) || !applies(*node.inputs[0].node, Op::kDequantize)) return std::nullopt;
  const Node& before = *node.inputs[0].node;
  const auto parameters = [](const Node& map) { return Part(map.As<ComputeOp>()->result.operands(), 1); };
  return parameters(node) == parameters(before) ? std::optional(before.inputs) : std::nullopt;
}

// The rule that puts the pairs of Quantize and Dequantize around each layer, and rounds its weights.
class PairInserter {
 public:
  PairInserter(const Layers& layers, const Calibration& calibration, const TensorLevels& levels,
               const NodeSet& four_bits)
      : layers_(layers), calibration_(calibration), levels_(levels), four_bits_(four_bits) {}

  std::optional<Values> operator()(const Node& node, const Node& original) {
    if (node.As<LoopOp>()) return OnIntegers(node, original, *node.As<LoopOp>());
    if (layers_.RoleOf(node) == Role::kMovement && levels_.contains(original.value())) {
      if (!node.As<ComputeOp>()) return Values{OnIntegers(node, original)};
    } else if (!layers_.ComputesInIntegers(node)) {
      return std::nullopt;
    }
    Values inputs = node.inputs;
    for (const Value operand : DataOperands(original)) {
      Value& input = inputs[std::ranges::find(original.inputs, operand) - original.inputs.begin()];
      input = Real(Stored(input, operand), operand);
    }
    const Value result = WithRoundedWeights(WithInputs(node, inputs), original);
    return Values{Real(Stored(result, original.value()), original.value())};
  }

  std::vector<LayerLoss>& losses() { return losses_; }

 private:
  // These two leave `x` as it is if `original`, which it stands for, is not rounded.
  Value Stored(Value x, Value original) const {
    const auto found = levels_.find(original);
    return found == levels_.end() ? x : Mapped(x, [&](const Expr& e) { return found->second.Quantized(e); });
  }
  Value Real(Value x, Value original) const {
    const auto found = levels_.find(original);
    return found == levels_.end() ? x : Mapped(x, [&](const Expr& e) { return found->second.Real(e); });
  }

  Values StoredInputs(const Node& node, const Node& original) const {
    Values stored = node.inputs;
    for (size_t k = 0; k < stored.size(); ++k) stored[k] = Stored(stored[k], original.inputs[k]);
    return stored;
  }

  // Runs a view or an Update on the integers of its inputs.
  Value OnIntegers(const Node& node, const Node& original) const {
    const Values stored = StoredInputs(node, original);
    const TensorType type{stored[0].dtype(), node.value().shape()};
    if (IsView(node)) return Real(AddNode(node.kind, stored, {type}).value(), original.value());
    UpdateOp update = *node.As<UpdateOp>();
    const Value written = stored[std::ranges::find(node.inputs, update.value.tensor()) - node.inputs.begin()];
    update.value = written(update.value.operands());
    return Real(AddNode(std::move(update), {stored[0]}, {type}).value(), original.value());
  }

  // Makes a loop carry integers from trip to trip.
  Values OnIntegers(const Node& node, const Node& original, const LoopOp& loop) const {
    const Values stored = StoredInputs(node, original);
    const size_t carried = node.types.size();
    LoopOp open{loop.counter, loop.trips, loop.conditional};
    {
      const GraphBuilder builder;
      Values arguments;
      for (size_t k = 0; k < stored.size(); ++k)
        arguments.push_back(Real(k < carried ? Parameter(TypeOf(stored[k])) : stored[k], original.inputs[k]));
      Values results = Inline(loop.body, arguments);
      for (size_t k = 0; k < carried; ++k) results[k] = Stored(results[k], original.inputs[k]);
      open.body = builder.Finish(results);
    }
    Values results = Loop(std::move(open), Part(stored, 0, std::ssize(node.types)));
    for (size_t k = 0; k < carried; ++k) results[k] = Real(results[k], original.inputs[k]);
    return results;
  }

  Value WithRoundedWeights(const Node& node, const Node& original) {
    LayerLoss loss{original.origins};
    if (const auto own = levels_.find(original.value()); own != levels_.end()) {
      loss.activation_bits = Bits(own->second.type);
      loss.activation_noise = own->second.noise;
    }
    const auto moments = calibration_.moments.find(&original);
    const bool is_measured =
        moments != calibration_.moments.end() &&
        std::ranges::all_of(moments->second, [](const Moments& own) { return own.count() > 0; });
    const Value result = is_measured ? RoundProduct(node, original, moments->second, loss) : node.value();
    if (layers_.RoleOf(original) != Role::kMovement && loss.activation_bits > 0) losses_.push_back(loss);
    return result;
  }

  Value RoundProduct(const Node& node, const Node& original, const std::vector<Moments>& moments,
                     LayerLoss& loss) const {
    ComputeOp op = *node.As<ComputeOp>();
    const auto [data, weight] = FactorsOf(op).value();
    const Tensor& weights = *ConstantOf(weight.tensor());
    if (!std::ranges::all_of(weights.ToDoubles(), [](double w) { return std::isfinite(w); }))
      Unsupported(LayerName(node), " has a weight that is infinite or not a number");
    const Expr element = UnpaddedElement(layers_.WeightedProduct(original)->data);
    const bool has_wide_data = element.Is(Op::kLoad) && levels_.contains(element.tensor()) &&
                               Bits(levels_.at(element.tensor()).type) > 8;
    const DType type = four_bits_.contains(&original) ? DType::kI4 : DType::kI8;
    const RoundedWeights rounded = RoundWeights(weights, MostElements(op.window), moments, type,
                                                has_wide_data ? kMostTotalForWideData : INFINITY);
    loss.weight_bits = Bits(type);
    loss.weight_noise = rounded.noise;

    const OriginScope origins(weight.tensor().node->origins);
    Indices outputs = AxesUsed(weight, weight.operands());
    std::erase_if(outputs, [&](const Expr& axis) { return axis.payload() >= node.value().rank(); });
    const auto of_channel = [&](const std::vector<double>& values) {
      return Constant(Tensor::FromDoubles(DType::kF32, Capacities(ExtentsOf(outputs)), values))(outputs);
    };
    const Expr level = Constant(Tensor::FromInts(type, weights.dims(), rounded.levels))(weight.operands());
    op.term = data * Dequantize(level, of_channel(rounded.scales), 0);
    const Expr sum = Accumulator(DType::kF32);
    const Expr biased = BiasedSum(op.result, IsConstantFormula);
    const Expr bias = of_channel(rounded.corrections) + (biased.defined() ? biased.operand(1) : 0);
    op.result = Substitute(op.result, {biased.defined() ? biased : sum}, {sum + Compacted(bias)});
    const OriginScope own(node.origins);
    return Compute(node.value().shape(), op);
  }

  const Layers& layers_;
  const Calibration& calibration_;
  const TensorLevels& levels_;
  const NodeSet& four_bits_;
  std::vector<LayerLoss> losses_;
};

// One line for each ONNX layer, whatever it was split into.
std::vector<LayerLoss> MergedByLayer(const std::vector<LayerLoss>& parts) {
  std::vector<LayerLoss> layers;
  for (const LayerLoss& part : parts) {
    const auto same = std::ranges::find(layers, part.origins, &LayerLoss::origins);
    if (same == layers.end()) {
      layers.push_back(part);
      continue;
    }
    same->weight_bits = std::max(same->weight_bits, part.weight_bits);
    same->activation_bits = std::min(same->activation_bits, part.activation_bits);
    same->weight_noise += part.weight_noise;
    same->activation_noise += part.activation_noise;
  }
  std::ranges::stable_sort(layers, std::greater(), &LayerLoss::noise);
  return layers;
}

void ExpectFloatModel(const Graph& graph) {
  ForEachGraph(graph, [](const Graph& region) {
    for (const auto& node : region.nodes) {
      const auto* op = node->As<ComputeOp>();
      const auto is_conversion = [](const Origin& origin) { return origin.type == "Input"; };
      if (op && op->result.Contains(Op::kQuantize) && !std::ranges::all_of(node->inputs, ConstantOf) &&
          std::ranges::none_of(node->origins, is_conversion)) {
        Fail(Fault::kUsage, "the model is quantised already, at ", Join(node->origins),
             "\n  compile it as it is");
      }
    }
  });
}

}  // namespace

Quantized QuantizeModel(const Model& model, const std::vector<Sample>& samples,
                        const QuantizerOptions& options, const Progress& progress) {
  ExpectFloatModel(model.graph);
  Layers layers = SplitIntoLayers(model.graph, options.exempt);
  // With 16 bits, half of the range is headroom.
  const double steps = options.scheme == Scheme::kInt16 ? INT16_MAX / 2 : INT8_MAX;
  const double weight_steps = Real(RangeOf(options.scheme == Scheme::kInt4 ? DType::kI4 : DType::kI8).max);
  EqualizeChannels(layers, model, samples, steps, weight_steps, progress);
  const NodeSet four_bits = options.scheme == Scheme::kInt4 ? ChooseFourBitLayers(layers) : NodeSet();
  const Calibration calibration = Calibrate(
      layers, model, samples, [&](const Node& node) { return four_bits.contains(&node); }, progress);
  const TensorLevels levels = ChooseLevels(layers, calibration, options.scheme);

  progress("rounding the weights");
  PairInserter inserter(layers, calibration, levels, four_bits);
  const Graph paired = Rewrite(layers.graph, std::ref(inserter));
  if (inserter.losses().empty()) Unsupported("the model has no layer of f32 to quantise");
  return {EliminateCommonNodes(Rewrite(paired, WithoutRoundTrip)), MergedByLayer(inserter.losses())};
}

}  // namespace onnxcc
