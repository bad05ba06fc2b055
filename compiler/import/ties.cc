#include "import/ties.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include <algorithm>

#include "import/caches.h"
#include "import/inputs.h"
#include "import/translate.h"
#include "ir/polynomial.h"
#include "ir/rewrite.h"

namespace onnxcc {
namespace {

// Large enough for the windows of most layers, and small enough that no tensor of a few such axes is refused.
constexpr int64_t kTrialBound = 512;

std::optional<int64_t> BoundOf(const std::string& term, const ImportOptions& options) {
  if (int64_t number = 0; absl::SimpleAtoi(term, &number) && number >= 0 && number <= kIndexLimit)
    return number;
  if (options.dims.contains(term)) return options.dims.at(term);
  if (options.dim_bounds.contains(term)) return options.dim_bounds.at(term);
  return std::nullopt;
}

// Of a sum of numbers and dimensions, at least one of which is bounded rather than fixed.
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

// Of the name that a state's output has where its input has a bounded one.
std::optional<int64_t> BoundOfCache(const std::string& name, const SourceGraph& graph,
                                    const ImportOptions& options) {
  for (const auto& [before, after] : StatePairs(graph, options)) {
    const auto input = std::ranges::find(graph.inputs, before, &Declaration::name);
    const auto output = std::ranges::find(graph.outputs, after, &Declaration::name);
    if (input == graph.inputs.end() || output == graph.outputs.end() || !input->dims || !output->dims)
      continue;
    const size_t axis = std::ranges::find(*output->dims, name, &DeclaredDim::name) - output->dims->begin();
    if (axis >= std::min(input->dims->size(), output->dims->size())) continue;
    const auto bound = options.dim_bounds.find((*input->dims)[axis].name);
    if (bound != options.dim_bounds.end() && bound->second < kIndexLimit) return bound->second + 1;
  }
  return std::nullopt;
}

// A difference of two sizes, such as the new tokens among all, is far below the bound that it would get.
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
  for (const std::string& name : OpenDimensions(graph, options)) {
    std::optional<int64_t> bound = BoundOfSum(name, options);
    if (!bound) bound = BoundOfCache(name, graph, options);
    if (bound) options.dim_bounds[name] = *bound;
  }
  return options;
}

std::optional<Imported> TryWithAllBounded(const Source& source, ImportOptions options) {
  for (const std::string& name : OpenDimensions(source.graph, options))
    options.dim_bounds[name] = kTrialBound;
  try {
    return TranslateAlone(source, options);
  } catch (const Error& error) {
    if (error.fault() == Fault::kInternal) throw;
    return std::nullopt;
  }
}

ImportOptions WithBoundsFromGraph(const Source& source, ImportOptions options) {
  Strings open = options.dim_bounds.empty() ? Strings() : OpenDimensions(source.graph, options);
  const std::optional<Imported> trial = open.empty() ? std::nullopt : TryWithAllBounded(source, options);
  if (!trial) return options;
  const Exprs& sizes = trial->model.sizes;
  const auto is_open = [&](const Expr& size) {
    return !std::ranges::count(sizes, size) || std::ranges::count(open, size.name()) > 0;
  };
  Exprs equations;
  ForEachGraph(trial->model.graph,
               [&](const Graph& region) { equations = Joined(equations, SizeEquations(region)); });
  // Each size that is settled takes its place in the equations, where it may settle another.
  for (size_t before = 0; std::exchange(before, open.size()) != open.size();) {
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
        for (Expr& equation : equations) equation = Substitute(equation, {size}, {*value});
      }
    }
  }
  return options;
}

}  // namespace onnxcc
