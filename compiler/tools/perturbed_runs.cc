#include "tools/perturbed_runs.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "ir/evaluate_hooks.h"
#include "ir/shape.h"
#include "support/error.h"

namespace onnxcc {
namespace {

using Tensors = std::vector<Tensor>;

constexpr int kNoisyRuns = 8;
constexpr int kShiftedRuns = 256;  // Enough to see each winner of a tie among many.
// A large model gets fewer runs, down to this number, once they have taken this many steps. A step is one
// element, or one term of a reduction.
constexpr int kFewestRuns = 2;
constexpr double kMostSteps = 1 << 28;
constexpr double kStepsPerNode = 1 << 10;
constexpr double kStepsPerWrite = 1 << 6;  // An Update is evaluated element by element, not row by row.
// A perturbed run that takes this many times the steps of the first is a loop that no longer converges.
constexpr double kMostGrowth = 16;

// The relative error of an operation in each type. That of f32 is several units, to cover approximated
// functions and Winograd's transforms.
constexpr double kF32Noise = 0x1p-19;
constexpr double kF64Noise = 0x1p-44;
constexpr double kF16Noise = 0x1p-10;
constexpr double kBF16Noise = 0x1p-7;
constexpr double kLeastNormalF16 = 0x1p-14;
// An addition to a sum errs in proportion to the sum, but to no more than this many terms. A long sum that
// drifts is a fault, not noise.
constexpr double kLongestPartialSum = 16;
// Runtimes compute some small values as the difference of two numbers near 1, and err by this share of the
// noise.
constexpr double kShareOfNoiseNearOne = 1.0 / 8;

// The standard fixes the engine's numbers but not those of its distributions, so none is used.
class Noise {
 public:
  // In [-1, 1).
  double Next() { return static_cast<double>(engine_() >> 11) * 0x1p-52 - 1; }
  // The same, but at least 1/2 in magnitude, so that rounding does not swallow it.
  double NextLarge() {
    const double x = Next();
    return (x + std::copysign(1.0, x)) / 2;
  }

 private:
  std::linear_congruential_engine<uint64_t, 6364136223846793005U, 1442695040888963407U, 0> engine_;
};

struct DoesNotConverge : std::exception {};

double StepsOf(const Node& node, const Tensors& results) {
  double steps = 0;
  for (const Tensor& result : results) steps += static_cast<double>(result.size());
  const auto count = [](const Shape& shape) { return static_cast<double>(ElementCount(Capacities(shape))); };
  if (const auto* compute = node.As<ComputeOp>()) steps *= count(compute->window);
  if (const auto* update = node.As<UpdateOp>()) steps += kStepsPerWrite * count(update->domain);
  return kStepsPerNode + steps;
}

// Calls `visit` with the plain run, and then with up to `most_runs` perturbed ones.
class Sampler {
 public:
  Sampler(const Graph& graph, const Tensors& inputs) : graph_(graph), inputs_(inputs) {}

  // For the `around` hook.
  Tensors Counted(const Node& node, const std::function<Tensors()>& run) {
    Tensors results = run();
    steps_ += StepsOf(node, results);
    if (steps_ > limit_) throw DoesNotConverge();
    return results;
  }

  void Sample(const EvaluationHooks& plain, const EvaluationHooks& perturbed, int most_runs,
              const RunVisitor& visit) {
    const std::optional<Tensors> first = TryRun(plain);
    if (!first || !visit(*first)) return;
    const double plain_steps = std::exchange(steps_, 0);
    for (int run = 0; run < most_runs && (run < kFewestRuns || steps_ < kMostSteps); ++run) {
      limit_ = steps_ + kMostGrowth * plain_steps;
      const std::optional<Tensors> results = TryRun(perturbed);
      if (results && !visit(*results)) return;
    }
  }

 private:
  std::optional<Tensors> TryRun(const EvaluationHooks& hooks) const {
    try {
      return Evaluate(graph_, inputs_, hooks);
    } catch (const DoesNotConverge&) {
      return std::nullopt;
    } catch (const Error& error) {
      // The run returned an error code, or reached outside code.
      if (error.fault() == Fault::kInternal) throw;
      return std::nullopt;
    }
  }

  const Graph& graph_;
  const Tensors& inputs_;
  double steps_ = 0;
  double limit_ = INFINITY;
};

// An exact result, such as 1.5 * 2, is the same in every implementation.
bool IsExact(Op op, long double a, long double b, long double result) {
  switch (op) {
    case Op::kAdd:
      return result - a == b && result - b == a;
    case Op::kSub:
      return a - result == b && result + b == a;
    case Op::kMul:
      return a * b == result;
    case Op::kDiv:
      return result * b == a;
    default:
      return false;
  }
}

// Moves each rounded result of a conversion to a 16-bit float by up to a unit in its last place.
RowFilter NarrowingNoise(const Expr& cast, Noise& noise) {
  return
      [&noise, from = cast.operand(0).dtype(), to = cast.dtype()](auto operands, std::span<Scalar> results) {
        for (size_t k = 0; k < results.size(); ++k) {
          const double wide = ToDouble(operands[0][k], from);
          const double narrow = ToDouble(results[k], to);
          if (wide == narrow || !std::isfinite(narrow)) continue;
          const double unit = to == DType::kF16 ? kF16Noise * std::max(std::abs(wide), kLeastNormalF16)
                                                : kBF16Noise * std::abs(wide);
          results[k] = FromDouble(narrow + unit * noise.NextLarge(), to);
        }
      };
}

// Adds to each inexact result a random error in proportion to its size.
RowFilter ArithmeticNoise(const Node& node, const Expr& operation, Noise& noise) {
  const auto* compute = node.As<ComputeOp>();
  // The terms of a sum may be scaled and regrouped, so no step of it need be exact elsewhere.
  const bool in_sum = compute && compute->term.defined() && compute->reducer == Reducer::kSum;
  const size_t term = operation.operand(0).Is(Op::kAccumulator) ? 1 : 0;
  const bool accumulates =
      in_sum && operation.Is(Op::kAdd) && operation.operand(1 - term).Is(Op::kAccumulator);
  // The evaluator takes a long sum in f64, which others do not.
  const DType precision = accumulates ? compute->term.dtype() : operation.dtype();
  const bool is_sigmoid =
      operation.Is(Op::kDiv) && std::ranges::count(node.origins, "Sigmoid", &Origin::type) > 0;
  const bool is_near_one = is_sigmoid || operation.Is(Op::kExpm1) || operation.Is(Op::kLog1p);
  const bool is_periodic = operation.Is(Op::kSin) || operation.Is(Op::kCos);
  return
      [=, &noise, op = operation.op(), type = operation.dtype()](auto operands, std::span<Scalar> results) {
        for (size_t k = 0; k < results.size(); ++k) {
          const double a = ToDouble(operands.front()[k], type);
          const double b = ToDouble(operands.back()[k], type);
          const double result = ToDouble(results[k], type);
          if (!std::isfinite(result) || (!in_sum && IsExact(op, a, b, result))) continue;
          double scale = std::abs(result);
          if (accumulates) scale = std::min(scale, kLongestPartialSum * std::abs(term == 0 ? a : b));
          if (is_near_one) scale = std::max(scale, kShareOfNoiseNearOne);
          if (is_periodic) scale = std::max(scale, kShareOfNoiseNearOne * std::min(std::abs(a), 1.0));
          const double unit = scale * (precision == DType::kF64 ? kF64Noise : kF32Noise);
          results[k] = FromDouble(result + unit * noise.Next(), type);
        }
      };
}

Tensor Shifted(Tensor score, const std::vector<double>& errors, Noise& noise) {
  for (int64_t k = 0; k < score.size(); ++k) {
    const double shifted = score.Double(k) + errors[k] * noise.Next();
    if (errors[k] == 0 || !std::isfinite(shifted)) continue;
    score.Set(k, FromDouble(IsFloat(score.dtype()) ? shifted : std::round(shifted), score.dtype()));
  }
  return score;
}

bool HoldsScore(const Node& node, const absl::flat_hash_set<Value>& scores) {
  return std::ranges::any_of(RegionsOf(node), [&](const Graph* region) {
    return std::ranges::any_of(region->nodes, [&](const auto& inner) {
      return scores.contains(inner->value()) || HoldsScore(*inner, scores);
    });
  });
}

// The nodes of the main graph that no shifted score reaches, so that their results can be cached. A Size node
// is never among them, since it must define its symbol in every run.
absl::flat_hash_set<const Node*> NodesBefore(const Graph& graph, const absl::flat_hash_set<Value>& scores) {
  absl::flat_hash_set<const Node*> before;
  absl::flat_hash_set<const Node*> after;
  bool sizes_change = false;
  const auto is_shifted = [&](Value input) { return scores.contains(input) || after.contains(input.node); };
  for (const auto& node : graph.nodes) {
    if (std::ranges::any_of(node->inputs, is_shifted) || HoldsScore(*node, scores) ||
        (sizes_change && !FreeSymbols(*node).empty())) {
      after.insert(node.get());
      sizes_change |= node->As<SizeOp>() != nullptr;
    } else if (!node->As<SizeOp>()) {
      before.insert(node.get());
    }
  }
  return before;
}

}  // namespace

void RunWithRoundingNoise(const Graph& graph, const Dataflow& dataflow, const Values& outputs,
                          const Tensors& inputs, const RunVisitor& visit) {
  const absl::flat_hash_set<Value> requantized = dataflow.RequantizedBefore(outputs);
  Sampler sampler(graph, inputs);
  Noise noise;
  const EvaluationHooks plain{.around = std::bind_front(&Sampler::Counted, &sampler)};
  EvaluationHooks noisy = plain;
  noisy.filter_for = [&](const Node& node, const Expr& operation) -> RowFilter {
    if (!IsFloat(operation.dtype()) || !IsInexact(operation)) return nullptr;
    if (!dataflow.Varies(node) || requantized.contains(node.value())) return nullptr;
    return operation.Is(Op::kCast) ? NarrowingNoise(operation, noise)
                                   : ArithmeticNoise(node, operation, noise);
  };
  sampler.Sample(plain, noisy, kNoisyRuns, visit);
}

void RunWithShiftedScores(const Graph& graph, const absl::flat_hash_set<Value>& scores,
                          const ScoreErrors& errors, const Tensors& inputs, const RunVisitor& visit) {
  const absl::flat_hash_set<const Node*> before = NodesBefore(graph, scores);
  absl::flat_hash_map<const Node*, Tensors> known;
  Sampler sampler(graph, inputs);
  Noise noise;
  const auto once = [&](const Node& node, const std::function<Tensors()>& run) {
    if (const auto found = known.find(&node); found != known.end()) return found->second;
    Tensors results = sampler.Counted(node, run);
    if (before.contains(&node)) known[&node] = results;
    return results;
  };
  const auto shifted = [&](const Node& node, const std::function<Tensors()>& run) {
    Tensors results = once(node, run);
    for (size_t k = 0; k < results.size(); ++k) {
      const Value value = node.value(static_cast<int>(k));
      if (scores.contains(value)) results[k] = Shifted(results[k], errors(value, results[k]), noise);
    }
    return results;
  };
  sampler.Sample({.around = once}, {.around = shifted}, kShiftedRuns, visit);
}

}  // namespace onnxcc
