#include "import/ties.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <map>

#include "import/inputs.h"
#include "import/state.h"
#include "import/translate.h"
#include "ir/polynomial.h"
#include "ir/rewrite.h"

namespace onnxcc {
namespace {

// Large enough for the windows of most layers, and small enough that no tensor of a few such axes is refused.
constexpr int64_t kTrialBound = 512;

// The greatest value of one term of a name such as "past + 1".
std::optional<int64_t> BoundOf(const std::string& term, const ImportOptions& options) {
  if (int64_t number = 0; absl::SimpleAtoi(term, &number) && number >= 0 && number <= kIndexLimit)
    return number;
  if (options.dims.contains(term)) return options.dims.at(term);
  if (options.dim_bounds.contains(term)) return options.dim_bounds.at(term);
  return std::nullopt;
}

// The bound of a name that is a sum of numbers and dimensions. At least one must be bounded rather than
// fixed.
std::optional<int64_t> BoundOfSum(const std::string& name, const ImportOptions& options) {
  int64_t sum = 0;
  bool varies = false;
  for (const absl::string_view word : absl::StrSplit(name, '+')) {
    const std::string term(absl::StripAsciiWhitespace(word));
    const std::optional<int64_t> bound = BoundOf(term, options);
    if (!bound) return std::nullopt;
    sum += *bound;
    varies |= options.dim_bounds.contains(term);
  }
  return varies && sum <= kIndexLimit ? std::optional(sum) : std::nullopt;
}

// The output of a cache may have a name for its length that other inputs use too, such as a mask. That length
// is the input's and at least one more. Returns the bound that follows for each such name.
std::map<std::string, int64_t> BoundsOfGrownLengths(const SourceGraph& graph, const ImportOptions& options) {
  const auto dims_by_name = [](const std::vector<Declaration>& declarations) {
    std::map<std::string, std::vector<DeclaredDim>> dims;
    for (const Declaration& declared : declarations) {
      if (declared.dims) dims.emplace(declared.name, *declared.dims);
    }
    return dims;
  };
  auto inputs = dims_by_name(graph.inputs);
  auto outputs = dims_by_name(graph.outputs);
  std::map<std::string, int64_t> bounds;
  for (const auto& [input, output] : StatePairs(graph, options)) {
    const std::vector<DeclaredDim>& before = inputs[input];
    const std::vector<DeclaredDim>& after = outputs[output];
    for (size_t axis = 0; axis < std::min(before.size(), after.size()); ++axis) {
      const auto bound = options.dim_bounds.find(before[axis].name);
      if (bound != options.dim_bounds.end() && bound->second < kIndexLimit)
        bounds.emplace(after[axis].name, bound->second + 1);
    }
  }
  return bounds;
}

// A difference of two sizes, such as all tokens less the past ones, is usually far below its greatest value,
// which would therefore be a wasteful bound.
bool IsDifference(const Expr& value) {
  return std::ranges::any_of(Collect(value, Op::kSymbol), [&](const Expr& size) {
    return Coefficient(value, size).value_or(0).AsInt().value_or(0) < 0;
  });
}

}  // namespace

Exprs SizeEquations(const Graph& graph) {
  Exprs equations;
  for (const auto& node : graph.nodes) {
    const auto* condition = node->As<CheckOp>() ? node->inputs[1].node->As<ComputeOp>() : nullptr;
    if (condition == nullptr) continue;
    for (const Expr& equal : Collect(condition->result, Op::kEq)) {
      if (equal.operand(0).dtype() != DType::kIndex || equal.Contains(Op::kLoad)) continue;
      const Expr difference = equal.operand(0) - equal.operand(1);
      // A size that is compared with 0 or 1 is only asked whether it is empty, or whether it broadcasts.
      const Exprs sizes = Collect(difference, Op::kSymbol);
      const bool is_question = sizes.size() == 1 && Solved(difference, sizes[0]).value_or(0).range().max <= 1;
      if (!is_question && !std::ranges::count(equations, difference)) equations.push_back(difference);
    }
  }
  return equations;
}

std::optional<Expr> Solved(const Expr& equation, const Expr& size) {
  const int64_t slope = Coefficient(equation, size).value_or(0).AsInt().value_or(0);
  if (std::abs(slope) != 1) return std::nullopt;
  return size - equation * slope;
}

ImportOptions WithBoundsFromNames(const SourceGraph& graph, ImportOptions options) {
  if (options.dim_bounds.empty()) return options;
  const std::map<std::string, int64_t> grown = BoundsOfGrownLengths(graph, options);
  for (const std::string& name : OpenDimensions(graph, options)) {
    if (const std::optional<int64_t> sum = BoundOfSum(name, options)) {
      options.dim_bounds[name] = *sum;
    } else if (grown.contains(name)) {
      options.dim_bounds[name] = grown.at(name);
    }
  }
  return options;
}

std::optional<Imported> TryWithAllBounded(const Source& source, ImportOptions options) {
  for (const std::string& name : OpenDimensions(source.graph, options))
    options.dim_bounds[name] = kTrialBound;
  try {
    CallBuilder calls(source, options);
    return Translate(source, options, calls);
  } catch (const Error& error) {
    if (error.fault() == Fault::kInternal) throw;
    return std::nullopt;
  }
}

ImportOptions WithBoundsFromGraph(const Source& source, ImportOptions options) {
  if (options.dim_bounds.empty()) return options;
  Strings open = OpenDimensions(source.graph, options);
  if (open.empty()) return options;
  const std::optional<Imported> trial = TryWithAllBounded(source, options);
  if (!trial) return options;
  const Exprs& sizes = trial->model.sizes;
  // A symbol that is no size of the signature comes from the data, and so can settle nothing.
  const auto is_open = [&](const Expr& size) {
    return !std::ranges::count(sizes, size) || std::ranges::count(open, size.name()) > 0;
  };
  Exprs equations;
  ForEachGraph(trial->model.graph,
               [&](const Graph& region) { equations = Joined(equations, SizeEquations(region)); });
  // Each size that is settled takes its place in the equations, where it may settle another.
  for (bool changed = true; std::exchange(changed, false);) {
    for (const Expr& size : sizes) {
      for (size_t k = 0; k < equations.size() && is_open(size); ++k) {
        const std::optional<Expr> value = Solved(equations[k], size);
        if (!value || value->AsInt() || std::ranges::any_of(Collect(*value, Op::kSymbol), is_open)) continue;
        if (value->range().max < 1 || value->range().max > kIndexLimit || IsDifference(*value)) continue;
        if (value->Is(Op::kSymbol)) {
          options.dim_aliases[size.name()] = value->name();
        } else {
          options.dim_bounds[size.name()] = value->range().max;
        }
        std::erase(open, size.name());
        changed = true;
        for (Expr& equation : equations) equation = Substitute(equation, {size}, {*value});
      }
    }
  }
  return options;
}

}  // namespace onnxcc
