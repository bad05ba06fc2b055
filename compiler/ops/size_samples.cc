#include "ops/size_samples.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>
#include <random>

#include "ir/builder.h"
#include "ir/polynomial.h"

namespace onnxcc {
namespace {

constexpr size_t kDrawnPoints = 1 << 14;
constexpr size_t kFewestTellingPoints = 32;
constexpr size_t kMostFactors = 8;
constexpr int kMostFactorsInProduct = 3;

__extension__ using Wide = __int128;

// The formula of a scalar that is computed without a reduction.
std::optional<Expr> FormulaOf(Value scalar) {
  const auto* compute = scalar.node->As<ComputeOp>();
  return compute && !compute->term.defined() ? std::optional(compute->result) : std::nullopt;
}

// Models tend to work only on multiples of their strides and windows, and extremes lie at the ends of a range
// or where two sizes are equal.
int64_t DrawSize(std::mt19937_64& random, Interval range, int64_t previous) {
  const auto below = [&](int64_t end) { return static_cast<int64_t>(random() % end); };
  const int64_t any = range.min + below(range.max - range.min + 1);
  const int64_t step = (1 + below(16)) << below(7);
  const std::array choices = {
      range.min,         range.max,        previous, any, any >> below(12), range.max / step * step,
      any / step * step, any / step * step};
  return std::clamp(choices[below(std::ssize(choices))], range.min, range.max);
}

// The numerator and denominator of the constant ratio of values[k] to unit(k), if there is one.
std::optional<std::pair<int64_t, int64_t>> RatioOf(const Ints& values,
                                                   const std::function<Wide(size_t)>& unit) {
  const size_t first = std::ranges::find_if(values, [](int64_t v) { return v != 0; }) - values.begin();
  if (first == values.size()) return std::pair(0, 1);
  if (unit(first) <= 0 || unit(first) > kIndexLimit) return std::nullopt;
  const auto denominator = static_cast<int64_t>(unit(first));
  for (size_t k = 0; k < values.size(); ++k) {
    if (Wide{values[k]} * denominator != unit(k) * values[first]) return std::nullopt;
  }
  const int64_t common = std::gcd(values[first], denominator);
  return std::pair(values[first] / common, denominator / common);
}

}  // namespace

std::optional<Expr> DefinitionOf(const Expr& symbol) {
  for (const auto& node : GraphBuilder::Current().everything().nodes) {
    const auto* size = node->As<SizeOp>();
    if (size && size->symbol == symbol) return FormulaOf(node->inputs[0]);
  }
  return std::nullopt;
}

Exprs CheckedConditions(const Node& node) {
  const std::optional<Expr> holds = node.As<CheckOp>() ? FormulaOf(node.inputs[1]) : std::nullopt;
  Exprs conditions = Conjuncts(holds.value_or(Bool(true)));
  std::erase_if(conditions, [](const Expr& condition) { return condition.Contains(Op::kLoad); });
  return conditions;
}

Expr AtEnd(const Expr& e, int64_t Interval::*end, const Expr& except) {
  return Transform(e, [&](const Expr& part) {
    return part.Is(Op::kSymbol) && part != except ? Expr(part.range().*end) : part;
  });
}

bool IsMonotonic(const Expr& e) {
  return std::ranges::all_of(Subexpressions({e}), [](const Expr& part) {
    if (part.Is(Op::kMul)) return part.operand(0).range().min >= 0 && part.operand(1).range().min >= 0;
    if (part.Is(Op::kDiv)) return part.operand(1).AsInt() > 0;
    constexpr std::array kMonotonic = {Op::kConst, Op::kSymbol, Op::kAdd, Op::kMin, Op::kMax};
    return std::ranges::count(kMonotonic, part.op()) > 0;
  });
}

bool HasFloats(const Expr& e) {
  return std::ranges::any_of(Subexpressions({e}), [](const Expr& part) { return IsFloat(part.dtype()); });
}

SizeSamples::SizeSamples(const Exprs& expressions, int64_t most_points) {
  Exprs free;
  Exprs derived;
  for (const Expr& e : expressions) AddSymbols(e, free, derived);
  double combinations = 1;
  for (const Expr& symbol : free)
    combinations *= static_cast<double>(symbol.range().max - symbol.range().min + 1);
  is_exhaustive_ = combinations <= static_cast<double>(most_points);
  if (is_exhaustive_) {
    count_ = static_cast<size_t>(combinations);
    Enumerate(free);
  } else {
    count_ = kDrawnPoints;
    Draw(free);
  }
  for (const Expr& symbol : derived) {
    Ints values = ValuesOf(DefinitionOf(symbol).value());
    for (int64_t& value : values) value = std::clamp(value, symbol.range().min, symbol.range().max);
    columns_[symbol] = std::move(values);
  }
}

// A symbol that is computed from others is derived, and is listed after them.
void SizeSamples::AddSymbols(const Expr& e, Exprs& free, Exprs& derived) const {
  for (const Expr& symbol : Collect(e, Op::kSymbol)) {
    if (std::ranges::count(free, symbol) > 0 || std::ranges::count(derived, symbol) > 0) continue;
    const std::optional<Expr> definition = DefinitionOf(symbol);
    const bool is_derived = definition && !definition->Contains(Op::kLoad);
    if (is_derived) AddSymbols(*definition, free, derived);
    (is_derived ? derived : free).push_back(symbol);
  }
}

void SizeSamples::Enumerate(const Exprs& symbols) {
  int64_t stride = 1;
  for (const Expr& symbol : symbols) {
    const auto [least, most] = symbol.range();
    Ints& column = columns_[symbol] = Ints(count_);
    for (int64_t k = 0; k < std::ssize(column); ++k) column[k] = least + k / stride % (most - least + 1);
    stride *= most - least + 1;
  }
}

void SizeSamples::Draw(const Exprs& symbols) {
  std::mt19937_64 random;  // NOLINT(cert-msc32-c,cert-msc51-cpp): the output must be the same in every run.
  Ints previous(count_, kIndexLimit);
  for (const Expr& symbol : symbols) {
    const Interval range = symbol.range();
    for (int64_t& value : previous) value = DrawSize(random, range, value);
    previous[0] = range.max;
    columns_[symbol] = previous;
  }
}

void SizeSamples::Keep(const Expr& condition) {
  const auto is_sampled = [&](const Expr& symbol) { return columns_.contains(symbol); };
  if (condition.Contains(Op::kLoad) || !std::ranges::all_of(Collect(condition, Op::kSymbol), is_sampled))
    return;
  const Ints holds = ValuesOf(condition);
  count_ -= std::ranges::count(holds, 0);
  for (auto& [symbol, column] : columns_) {
    size_t kept = 0;
    for (size_t k = 0; k < holds.size(); ++k) {
      if (holds[k] != 0) column[kept++] = column[k];
    }
    column.resize(kept);
  }
}

void SizeSamples::KeepReaching(Value x) {
  absl::flat_hash_set<const Node*> seen = {x.node};
  absl::flat_hash_set<Expr> applied;
  for (std::vector<const Node*> pending = {x.node}; !pending.empty();) {
    const Node* node = pending.back();
    pending.pop_back();
    for (const Expr& condition : CheckedConditions(*node)) {
      if (applied.insert(condition).second) Keep(condition);
    }
    for (const Value input : node->inputs) {
      if (seen.insert(input.node).second) pending.push_back(input.node);
    }
  }
}

bool SizeSamples::IsTelling() const { return count_ >= (is_exhaustive_ ? 1 : kFewestTellingPoints); }

Ints SizeSamples::ValuesOf(const Expr& e) const {
  absl::flat_hash_map<Expr, Ints> rows;
  for (const Expr& part : Subexpressions({e})) {
    Ints row = part.Is(Op::kSymbol) ? columns_.at(part) : Ints(count_, part.payload());
    if (!part.Is(Op::kSymbol) && !part.Is(Op::kConst)) {
      std::vector<const Scalar*> operands;
      for (const Expr& operand : part.operands()) operands.push_back(rows.at(operand).data());
      Apply(part.op(), part.operand(0).dtype(), part.dtype(), operands, row);
    }
    rows[part] = std::move(row);
  }
  return std::move(rows.at(e));
}

Interval SizeSamples::RangeOf(const Expr& e) const {
  const auto [least, most] = std::ranges::minmax(ValuesOf(e));
  if (is_exhaustive_ || least == most) return {least, most};
  return {e.range().min, most < e.range().max ? most + 1 : most};
}

std::optional<Expr> SizeSamples::AsProduct(const Expr& e, const Exprs& factors) const {
  const Ints values = ValuesOf(e);
  std::vector<Ints> columns;
  for (const Expr& factor : Part(factors, 0, kMostFactors)) columns.push_back(ValuesOf(factor));
  for (int count = 0; count <= kMostFactorsInProduct; ++count) {
    for (unsigned subset = 0; subset < 1U << columns.size(); ++subset) {
      if (std::popcount(subset) != count) continue;
      Ints chosen = Iota(0, std::ssize(columns));
      std::erase_if(chosen, [&](int64_t k) { return (subset >> k & 1) == 0; });
      const auto ratio = RatioOf(values, [&](size_t point) {
        Wide product = 1;
        for (const int64_t k : chosen) product *= columns[k][point];
        return product;
      });
      if (ratio) return Product(Permuted(factors, chosen)) * ratio->first / ratio->second;
    }
  }
  return std::nullopt;
}

}  // namespace onnxcc
