// The nodes are rebuilt from the leaves up, and equal ones are shared. Every comparison becomes `<=`: a
// strict one moves its threshold to the next float, and `>` or `>=` tests the negated column. A test that a
// NaN passes is replaced by its opposite with the children swapped, so that a NaN always fails:
//
//   x > 2 ? a : b   =>   -x <= nextafter(-2, -inf) ? a : b
#include "ops/ml/splits.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <optional>
#include <set>

#include "ops/checks.h"

namespace onnxcc {
namespace {

using Test = Forest::Test;

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr int64_t kNoTarget = -1;
constexpr int64_t kSeveralTargets = -2;
// How far down a chain of tests a category looks for the key that it belongs to.
constexpr int kMostKeysPassed = 8;

int64_t CommonTarget(int64_t a, int64_t b) {
  if (a == kNoTarget || b == kNoTarget) return a == kNoTarget ? b : a;
  return a == b ? a : kSeveralTargets;
}

// The greatest T that is at most, or below, `limit`. NaN if there is none.
template <typename T>
double GreatestUpTo(double limit, bool strict) {
  if (strict && limit == -kInfinity) return kNan;
  const double largest = std::numeric_limits<T>::max();
  const T near = static_cast<T>(std::isinf(limit) ? limit : std::clamp(limit, -largest, largest));
  return near > limit || (strict && near == limit) ? std::nextafter(near, static_cast<T>(-kInfinity)) : near;
}

double WithVote(Reducer reducer, double total, double weight) {
  if (reducer == Reducer::kSum) return total + weight;
  return reducer == Reducer::kMax ? std::max(total, weight) : std::min(total, weight);
}

// The ordering that holds just where this one fails, NaN aside.
Test Opposite(Test test) {
  if (test == Test::kLessEqual) return Test::kGreater;
  if (test == Test::kLess) return Test::kGreaterEqual;
  return test == Test::kGreater ? Test::kLessEqual : Test::kLess;
}

bool TestsCategories(const Forest::Node& node) {
  return node.test >= Test::kEqual && node.test != Test::kLeaf;
}

class SplitMaker {
 public:
  SplitMaker(const Forest& forest, DType type) : forest_(forest), type_(type), made_(forest.nodes.size()) {
    std::map<int64_t, std::set<int64_t>> categories;
    for (const Forest::Node& node : forest.nodes) {
      if (TestsCategories(node)) categories[node.feature].merge(CategoriesOf(node));
    }
    for (const auto& [column, all] : categories) result_.categories[column].assign(all.begin(), all.end());
  }

  Splits Make() && {
    const Ints order = ChildrenFirst();
    const Ints targets = TargetsOf(order);
    result_.grouped =
        std::ranges::none_of(forest_.roots, [&](int64_t k) { return targets[k] == kSeveralTargets; });
    for (const int64_t k : order) {
      const Forest::Node& node = forest_.nodes[k];
      made_[k] = node.test == Test::kLeaf ? Leaf(node) : Branch(node);
    }
    std::vector<std::vector<Subtree>> groups(result_.grouped ? forest_.targets : 1);
    for (const int64_t k : forest_.roots) {
      groups[result_.grouped ? std::max<int64_t>(targets[k], 0) : 0].push_back(made_[k]);
      result_.depth = std::max(result_.depth, DepthOf(made_[k]));
    }
    const size_t size = std::ranges::max(groups, {}, &std::vector<Subtree>::size).size();
    for (std::vector<Subtree>& group : groups) {
      if (group.size() < size) group.resize(size, Leaf({}));
      result_.roots.insert(result_.roots.end(), group.begin(), group.end());
    }
    return std::move(result_);
  }

 private:
  // The nodes that the roots reach, in postorder. A tree may be too deep for recursion.
  Ints ChildrenFirst() const {
    const int64_t count = std::ssize(forest_.nodes);
    std::vector<bool> listed(count);
    const auto is_listed = [&](int64_t k) { return k >= 0 && k < count && listed[k]; };
    Ints order;
    for (const int64_t root : forest_.roots) {
      for (Ints path(is_listed(root) ? 0 : 1, root); !path.empty();) {
        if (path.back() < 0 || path.back() >= count) Invalid("a tree refers to a missing node");
        if (std::ssize(path) > count) Invalid("a tree has a cycle");
        const Forest::Node& node = forest_.nodes[path.back()];
        if (node.test != Test::kLeaf && !(is_listed(node.if_true) && is_listed(node.if_false))) {
          path.push_back(is_listed(node.if_true) ? node.if_false : node.if_true);
          continue;
        }
        listed[order.emplace_back(path.back())] = true;
        path.pop_back();
      }
    }
    return order;
  }

  // For each node, the target that the leaves below it vote for.
  Ints TargetsOf(const Ints& order) const {
    Ints targets(forest_.nodes.size(), kNoTarget);
    for (const int64_t k : order) {
      const Forest::Node& node = forest_.nodes[k];
      if (node.test != Test::kLeaf) {
        targets[k] = CommonTarget(targets[node.if_true], targets[node.if_false]);
        continue;
      }
      for (const auto& [target, weight] : node.votes) {
        if (target < 0 || target >= forest_.targets) Invalid("a leaf votes for the missing target ", target);
        targets[k] = CommonTarget(targets[k], target);
      }
    }
    return targets;
  }

  Expr BitsOf(double value) const { return Bitcast(BitsType(type_), Const(type_, value)); }
  int64_t DepthOf(Subtree subtree) const { return IsLeaf(subtree) ? 0 : depths_[subtree]; }

  // The categories of a node that the column can hold. A NaN is unequal to everything.
  std::set<int64_t> CategoriesOf(const Forest::Node& node) const {
    std::set<int64_t> categories;
    for (const double value : node.values) {
      if (Const(type_, value).AsDouble() == value) categories.insert(CategoryBits(BitsOf(value)).payload());
    }
    if (node.nan_is_true && node.test != Test::kUnequal)
      categories.insert(CategoryBits(BitsOf(kNan)).payload());
    return categories;
  }

  Subtree Leaf(const Forest::Node& node) {
    const Reducer reducer = forest_.reducer;
    Floats weights(result_.grouped ? 1 : forest_.targets, NoVote(reducer));
    for (const auto& [target, weight] : node.votes) {
      double& total = weights[result_.grouped ? 0 : target];
      total = WithVote(reducer, total, weight);
    }
    const auto [found, is_new] = leaves_.try_emplace(
        Tensor::FromDoubles(type_, {std::ssize(weights)}, weights).Raw(), result_.leaves.size());
    if (is_new) result_.leaves.push_back(std::move(weights));
    return ~found->second;
  }

  Subtree Add(const Split& split) {
    if (split.passed == split.failed) return split.passed;
    const auto [found, is_new] = splits_.try_emplace(split, result_.splits.size());
    if (is_new) {
      result_.splits.push_back(split);
      depths_.push_back(std::max(DepthOf(split.passed), DepthOf(split.failed)) + 1);
    }
    return found->second;
  }

  // Goes to `yes` if one of the four orderings holds, and to `no` otherwise and for a NaN.
  Subtree Compare(int64_t column, Test test, double value, Subtree yes, Subtree no) {
    const bool negated = test == Test::kGreaterEqual || test == Test::kGreater;
    const bool strict = test == Test::kLess || test == Test::kGreater;
    const auto greatest = type_ == DType::kF32 ? GreatestUpTo<float> : GreatestUpTo<double>;
    const double threshold = greatest(negated ? -value : value, strict);
    if (std::isnan(threshold)) return no;
    // The key of a positive zero is above that of a negative one.
    const int64_t word = ColumnKey(BitsOf(threshold == 0 ? 0.0 : threshold)).payload();
    return Add({{negated ? SplitKey::kNegatedColumn : SplitKey::kColumn, column}, word, yes, no});
  }

  // Exporters spell a set as a chain of equalities that lead to the same node. Those of one key become one
  // split.
  Subtree AddCategories(const SplitKey& key, int64_t bits, Subtree yes, Subtree no, int passed = 0) {
    const Split next = IsLeaf(no) ? Split() : result_.splits[no];
    const bool goes_on =
        next.key.kind == SplitKey::kCategories && next.key.column == key.column && next.failed == yes;
    if (goes_on && next.key == key) return Add({key, bits | next.word, next.passed, yes});
    if (goes_on && next.key < key && passed < kMostKeysPassed)
      return Add({next.key, next.word, AddCategories(key, bits, yes, next.passed, passed + 1), yes});
    return Add({key, bits, no, yes});
  }

  Subtree Branch(const Forest::Node& node) {
    Subtree yes = made_[node.if_true];
    Subtree no = made_[node.if_false];
    if (TestsCategories(node)) {
      if (node.test == Test::kUnequal) std::swap(yes, no);
      const Ints& all = result_.categories.at(node.feature);
      std::map<int64_t, int64_t, std::greater<>> parts;
      for (const int64_t category : CategoriesOf(node)) {
        const int64_t rank = std::ranges::lower_bound(all, category) - all.begin();
        parts[rank / kCategoriesInKey] |= int64_t{1} << rank % kCategoriesInKey;
      }
      for (const auto& [part, bits] : parts)
        no = AddCategories({SplitKey::kCategories, node.feature, part}, bits, yes, no);
      return no;
    }
    const double value = node.values.at(0);
    if (std::isnan(value))
      return node.nan_is_true ? Compare(node.feature, Test::kLessEqual, kInfinity, no, yes) : no;
    if (!node.nan_is_true) return Compare(node.feature, node.test, value, yes, no);
    return Compare(node.feature, Opposite(node.test), value, no, yes);
  }

  const Forest& forest_;
  DType type_;
  std::vector<Subtree> made_;  // For each node of the forest.
  std::map<std::string, int64_t> leaves_;
  std::map<Split, int64_t> splits_;
  Ints depths_;
  Splits result_;
};

Expr MagnitudeMask(DType type) { return ConstBits(type, RangeOf(type).max); }
Expr InfinityBits(DType type) {
  return Bitcast(type, Highest(type == DType::kI32 ? DType::kF32 : DType::kF64));
}

}  // namespace

Splits SplitsOf(const Forest& forest, DType type) { return SplitMaker(forest, type).Make(); }

double NoVote(Reducer reducer) { return Identity(reducer, DType::kF64).AsDouble().value_or(0); }

DType BitsType(DType type) { return type == DType::kF32 ? DType::kI32 : DType::kI64; }

// Negative numbers are mirrored. Minus infinity then moves to 0, and the NaNs that were below it wrap round
// to the top.
Expr ColumnKey(const Expr& bits) {
  const DType type = bits.dtype();
  const Expr sign = ShiftRight(bits, ConstBits(type, Bits(type) - 1));
  const Expr mirror = Bitcast(type, ShiftRight(Unsigned(sign), ConstBits(Unsigned(sign).dtype(), 1)));
  return (bits ^ mirror) - !InfinityBits(type);
}

Expr Unsigned(const Expr& key) {
  return Bitcast(key.dtype() == DType::kI32 ? DType::kU32 : DType::kU64, key);
}

Expr CategoryBits(const Expr& bits) {
  const DType type = bits.dtype();
  const Expr magnitude = bits & MagnitudeMask(type);
  return Select(magnitude > InfinityBits(type), MagnitudeMask(type),
                Select(Eq(magnitude, 0), magnitude, bits));
}

}  // namespace onnxcc
