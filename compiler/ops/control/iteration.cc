// The parameters of a loop body must have the forms of its results, which are known only once it is built. So
// the body is built repeatedly, in ever more general forms, until they reach a fixed point. For a body that
// appends a row to f32[1, 2] on each of 300 trips:
//
//   parameter f32[1, 2]       result f32[2, 2]      the first dimension varies
//   parameter f32[<=2, 2]     result f32[<=3, 2]    it keeps growing, so it is given a capacity
//
// A short loop is unrolled instead of being given capacities, since that keeps every shape exact.
#include "ops/control/iteration.h"

#include <algorithm>

#include "ops/algebra.h"
#include "ops/known.h"

namespace onnxcc {
namespace {

constexpr int64_t kMostUnrolled = 256;
constexpr int64_t kMostUnrolledNodes = 4096;  // Holds unless the body cannot be built as a loop at all.
constexpr int kMostRounds = 32;
// Above this a bound on the trips is only an exporter's way of saying "until the condition fails".
constexpr int64_t kMostCredibleTrips = 1 << 16;
// A trip count saturates at kIndexLimit, which therefore stands for "at least that many".
constexpr int64_t kMostCountedTrips = kIndexLimit - 1;

std::optional<bool> Known(Value condition) {
  if (!condition.defined()) return true;
  const std::optional<Tensor> value = TryKnownTensor(condition);
  return value ? std::optional(value->At(0) != 0) : std::nullopt;
}

Value OrTrue(Value condition) { return condition.defined() ? condition : ScalarOf(Bool(true)); }

// The tensors that go round a loop.
struct Carried {
  Values parameters;
  Values next;

  void Add(Value parameter, Value result) {
    parameters.push_back(parameter);
    next.push_back(result);
  }
};

// The word after --capacity that limits something of this kind, and its value.
std::pair<std::string_view, int64_t> CapacityOption(Form::Kind kind, const Limits& limits) {
  if (kind == Form::kSequence) return {"sequence", limits.sequence};
  if (kind == Form::kStrings) return {"string", limits.string};
  return {"dimension", limits.dimension.value_or(Limits::kDefaultDimension)};
}

// "Rolled" means built as a LoopOp, and not unrolled.
class LoopBuilder {
 public:
  LoopBuilder(const Iteration& iteration, Scope& scope)
      : iteration_(iteration), scope_(scope), earlier_notes_(scope.notes.size()) {
    for (const Datum& value : iteration.initial) forms_.push_back(FormOf(value));
  }

  Trip Run() {
    try {
      if (std::optional<Trip> rolled = TryRolled(Exactly)) return *rolled;
      if (std::optional<Trip> unrolled = TryUnrolled(kMostUnrolledNodes)) return *unrolled;
      return RolledWithCapacities();
    } catch (const Error&) {
      // With a constant counter and exact shapes the body may have what it lacks.
      if (std::optional<Trip> unrolled = TryUnrolled(INT64_MAX)) return *unrolled;
      throw;
    }
  }

 private:
  static int64_t Exactly(Form::Kind, int64_t, int64_t after) { return after; }

  Trip RolledWithCapacities() {
    if (std::optional<Trip> rolled = TryRolled(Exactly)) return *rolled;
    std::optional<Trip> rolled = TryRolled(std::bind_front(&LoopBuilder::Extrapolated, this));
    // From here on only kinds and ranks can change, and a value past its capacity stops the run.
    for (int round = 0; !rolled; ++round) {
      if (round == kMostRounds) Unsupported("the types of the values that it carries never settle");
      rolled = TryRolled([](Form::Kind, int64_t before, int64_t) { return before; });
    }
    for (const std::string& note : capacity_notes_) scope_.Note(note);
    return *rolled;
  }

  int64_t MostTrips() const { return std::max<int64_t>(iteration_.trips.range().max, 0); }

  // A capacity for something that has grown on two trips running. Only sequences are sure to grow evenly.
  int64_t Extrapolated(Form::Kind kind, int64_t before, int64_t after) {
    const bool is_bounded = MostTrips() <= kMostCredibleTrips;
    const int64_t even =
        is_bounded ? before + (after - before) * std::max<int64_t>(MostTrips() - 1, 0) : after;
    if (is_bounded && kind == Form::kSequence) return even;
    const auto [name, limit] = CapacityOption(kind, scope_.limits);
    const int64_t capacity = std::max(even, before + limit);
    capacity_notes_.insert(
        Cat("a ", name, " that grows has room for ", capacity, "; change that with --capacity ", name, "=N"));
    return capacity;
  }

  Trip BuildTrip(const Expr& counter, const Datums& carried) {
    const TripScope trip(scope_.site, counter);  // Random operators draw other numbers in each trip.
    return iteration_.body(counter, carried);
  }

  std::optional<Trip> TryUnrolled(int64_t most_nodes) {
    if (!iteration_.trips.AsInt()) return std::nullopt;
    scope_.notes.resize(earlier_notes_);
    Trip last{iteration_.proceed, iteration_.initial};
    std::vector<Datums> columns;
    const int64_t earlier_nodes = scope_.NodesBuilt();
    int64_t count = 0;
    for (; count < MostTrips() && Known(last.proceed) != false; ++count) {
      if (count == kMostUnrolled || !Known(last.proceed)) return std::nullopt;
      if (scope_.NodesBuilt() - earlier_nodes > most_nodes) return std::nullopt;
      last = BuildTrip(count, last.carried);
      columns.resize(last.collected.size());
      for (size_t k = 0; k < columns.size(); ++k) columns[k].push_back(last.collected[k]);
    }
    if (count == 0) return std::nullopt;  // Only a body can tell the types of what it collects.
    for (size_t k = 0; k < columns.size(); ++k) last.collected[k] = Listed(Form::kSequence, columns[k]);
    return last;
  }

  // Widens the forms until they hold what the trip carries on. Returns whether they did so already.
  bool Generalise(const Trip& trip, const Expr& moment, const Growth& growth) {
    const std::vector<Form> before = forms_;
    for (size_t k = 0; k < forms_.size(); ++k) {
      forms_[k] = Regrown(before[k], Union(before[k], SeenFrom(FormOf(trip.carried[k]), moment)), growth);
    }
    return forms_ == before;
  }

  bool IsBounded(const LoopOp& loop) const {
    return MostTrips() <= kMostCredibleTrips || (!loop.conditional && MostTrips() < kIndexLimit);
  }

  // Returns whether another trip may start. A loop that needs more trips than its limit must stop the run,
  // and not seem to have ended. That check is put on the returned value, which no pass can drop as unused.
  Value LimitTrips(const Trip& trip, LoopOp& loop) {
    const Value proceed = OrTrue(trip.proceed);
    if (IsBounded(loop)) return proceed;
    const bool has_capacity = scope_.limits.loop > 0;
    if (!has_capacity && !loop.conditional && Proven(loop.trips > kMostCountedTrips)) {
      scope_.Note("it needs more than ", kMostCountedTrips,
                  " trips, so a run that reaches it returns an error");
    } else if (!has_capacity && trip.collected.empty()) {
      scope_.Note("the data decides how long it runs; bound that with --capacity loop=N");
    }
    // Without a condition the count alone decides, and TryRolled() checks that before the first trip.
    if (!has_capacity && !loop.conditional) return proceed;
    loop.conditional = true;
    const int64_t most = has_capacity ? std::min(scope_.limits.loop, kMostCountedTrips) : kMostCountedTrips;
    return Checked(proceed, loop.counter < most, RunError::kSize);
  }

  // Gives each collected value a buffer with a row for each trip. Returns their forms, as sequences.
  std::vector<Form> Collect(const Trip& trip, const LoopOp& loop, const Expr& moment, Carried& carried) {
    const bool is_bounded = IsBounded(loop);
    const int64_t capacity = is_bounded ? MostTrips() : scope_.limits.trips;
    std::vector<Form> forms;
    for (const Datum& value : trip.collected) {
      if (!is_bounded)
        scope_.Note("it has room for ", capacity, " trips; change that with --capacity trips=N");
      forms.push_back(Container(Form::kSequence, SeenFrom(FormOf(value), moment), capacity));
      const Expr has_room = Bool(is_bounded) || loop.counter < capacity;
      carried.Add(Parameter({DType::kI64, {}}),
                  Checked(ScalarOf(loop.counter + 1), has_room, RunError::kSize));
      for (const Value row : Pack(value, forms.back().element())) {
        const Value rows = Parameter({row.dtype(), Inserted(row.shape(), 0, capacity)});
        carried.Add(rows, WithRow(rows, loop.counter, row));
      }
    }
    return forms;
  }

  // Sets the body of `loop`, and returns the forms of what it collects. Nothing if the forms had to change.
  std::optional<std::vector<Form>> BuildBody(LoopOp& loop, const Expr& moment, const Growth& growth) {
    GraphBuilder builder;
    Carried carried;
    for (const Form& form : forms_) {
      for (const FormPart& part : PartsOf(form)) carried.parameters.push_back(Parameter(part.type));
    }
    const Trip trip = BuildTrip(loop.counter, Unpack(carried.parameters, forms_));
    if (!Generalise(trip, moment, growth)) return std::nullopt;
    carried.next = Pack(trip.carried, forms_);
    loop.conditional = Known(iteration_.proceed) != true || Known(trip.proceed) != true;
    std::vector<Form> collected = Collect(trip, loop, moment, carried);
    const Value proceed = LimitTrips(trip, loop);
    if (loop.conditional) {
      carried.parameters.insert(carried.parameters.begin(), Parameter({DType::kBool, {}}));
      carried.next.insert(carried.next.begin(), proceed);
    }
    loop.body = builder.Finish(carried.next);
    loop.body.parameters = carried.parameters;
    return collected;
  }

  std::optional<Trip> TryRolled(const Growth& growth) {
    scope_.notes.resize(earlier_notes_);
    const Expr moment = Moment();
    LoopOp loop{Counter("trip", iteration_.trips), iteration_.trips};
    const std::optional<std::vector<Form>> collected = BuildBody(loop, moment, growth);
    if (!collected) return std::nullopt;

    Values initial = Pack(iteration_.initial, forms_);
    const int64_t carried_count = std::ssize(initial);
    for (const Form& form : *collected) {
      for (const Value part : Pack(Listed(Form::kSequence, {}), form)) initial.push_back(part);
    }
    const bool is_conditional = loop.conditional;
    if (is_conditional) initial.insert(initial.begin(), OrTrue(iteration_.proceed));
    if (!is_conditional && MostTrips() > kMostCountedTrips)
      loop.trips = RunTimeSize(loop.trips, {0, kMostCountedTrips}, "trips");
    const Values results = Loop(std::move(loop), initial);

    const auto first = results.begin() + (is_conditional ? 1 : 0);
    Trip last{.carried = Unpack(Values(first, first + carried_count), forms_),
              .collected = Unpack(Values(first + carried_count, results.end()), *collected)};
    for (Datum& sequence : last.collected) {
      if (is_conditional || sequence.composite->form.capacity < MostTrips()) continue;
      Values parts = sequence.composite->parts;
      parts[0] = ScalarOf(iteration_.trips);  // The same length, but as a dimension.
      sequence = Unpack(parts, FormOf(sequence));
    }
    return last;
  }

  const Iteration& iteration_;
  Scope& scope_;
  size_t earlier_notes_;  // The number of notes before the loop. Each attempt drops those of the one before.
  std::vector<Form> forms_;
  std::set<std::string> capacity_notes_;
};

}  // namespace

Trip Iterate(const Iteration& iteration, Scope& scope) { return LoopBuilder(iteration, scope).Run(); }

}  // namespace onnxcc
