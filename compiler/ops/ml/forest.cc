// Every test becomes `feature <= threshold`, where a feature is a column or its negation, and the two
// children of a node lie side by side. One step down a tree is then
//
//   node = first_child[node] + (x[feature[node]] <= threshold[node])
//
// A NaN takes the first child, and a leaf is its own first child with a NaN for a threshold. So many trees
// can take the same number of steps. Each step is a kernel over all of them and all rows, whose iterations
// the processor overlaps; with several steps to a kernel it waits for their loads instead.
#include "ops/ml/forest.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <optional>
#include <span>

#include "ops/checks.h"

namespace onnxcc {
namespace {

using Test = Forest::Test;

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr int64_t kShallow = 4;  // Up to this depth, trees are not worth sorting into batches.

// A row of the tables.
struct Entry {
  int64_t column = 0;
  bool negated = false;
  double threshold = kNan;
  int64_t first_child = 0;
  int64_t depth = 0;                   // Steps to the furthest leaf.
  const Forest::Node* leaf = nullptr;  // Also null for the tree that pads a group.
  int64_t target = kNoTarget;          // That the leaves below vote for.

  static constexpr int64_t kNoTarget = -1;
  static constexpr int64_t kSeveralTargets = -2;
};

int64_t CommonTarget(int64_t a, int64_t b) {
  if (a == Entry::kNoTarget || b == Entry::kNoTarget) return a == Entry::kNoTarget ? b : a;
  return a == b ? a : Entry::kSeveralTargets;
}

// The greatest T that is at most, or below, `limit`. NaN if there is none.
template <typename T>
double GreatestUpTo(double limit, bool strict) {
  if (strict && limit == -kInfinity) return kNan;
  const double largest = std::numeric_limits<T>::max();
  const T near = static_cast<T>(std::isinf(limit) ? limit : std::clamp(limit, -largest, largest));
  return near > limit || (strict && near == limit) ? std::nextafter(near, static_cast<T>(-kInfinity)) : near;
}

class Tables {
 public:
  Tables(const Forest& forest, DType type) : forest_(forest), type_(type), translated_(forest.nodes.size()) {}

  // Adds a tree and returns the position of its root.
  int64_t AddTree(int64_t root) {
    Ints path = {root};
    while (!path.empty()) {
      if (path.back() < 0 || path.back() >= std::ssize(translated_))
        Invalid("a tree refers to a missing node");
      if (path.size() > translated_.size()) Invalid("a tree has a cycle");
      const Forest::Node& node = forest_.nodes[path.back()];
      if (node.test != Test::kLeaf && !(IsTranslated(node.if_true) && IsTranslated(node.if_false))) {
        path.push_back(IsTranslated(node.if_true) ? node.if_false : node.if_true);
        continue;
      }
      translated_[path.back()] = node.test == Test::kLeaf ? Leaf(node) : Branch(node);
      path.pop_back();
    }
    return Place(Translated(root));
  }

  int64_t Place(Entry entry) {
    if (entry.depth == 0) entry.first_child = std::ssize(entries_);
    entries_.push_back(entry);
    return std::ssize(entries_) - 1;
  }

  const std::vector<Entry>& entries() const { return entries_; }

 private:
  bool IsTranslated(int64_t node) const {
    return node >= 0 && node < std::ssize(translated_) && translated_[node].has_value();
  }
  Entry Translated(int64_t node) const { return translated_[node].value_or(Entry()); }

  Entry Leaf(const Forest::Node& node) const {
    Entry entry{.leaf = &node};
    for (const auto& [target, weight] : node.votes) {
      if (target < 0 || target >= forest_.targets) Invalid("a leaf votes for the missing target ", target);
      entry.target = CommonTarget(entry.target, target);
    }
    return entry;
  }

  // Goes to `yes` if one of the four orderings holds, and to `no` otherwise and for a NaN.
  Entry Compare(int64_t column, Test test, double value, const Entry& yes, const Entry& no) {
    const bool negated = test == Test::kGreaterEqual || test == Test::kGreater;
    const bool strict = test == Test::kLess || test == Test::kGreater;
    const auto greatest = type_ == DType::kF32 ? GreatestUpTo<float> : GreatestUpTo<double>;
    const int64_t first_child = Place(no);
    Place(yes);
    return {.column = column,
            .negated = negated,
            .threshold = greatest(negated ? -value : value, strict),
            .first_child = first_child,
            .depth = std::max(yes.depth, no.depth) + 1,
            .target = CommonTarget(yes.target, no.target)};
  }

  // A binary search of the sorted `members`. A NaN goes to `no`.
  Entry Search(int64_t column, std::span<const double> members, const Entry& yes, const Entry& no) {
    if (members.empty()) return no;
    const size_t half = members.size() / 2;
    const Entry from_middle = half == 0 ? Compare(column, Test::kLessEqual, members[0], yes, no)
                                        : Search(column, members.subspan(half), yes, no);
    const Entry below_middle = Search(column, members.first(half), yes, no);
    return Compare(column, Test::kGreaterEqual, members[half], from_middle, below_middle);
  }

  Entry Branch(const Forest::Node& node) {
    const Entry yes = Translated(node.if_true);
    const Entry no = Translated(node.if_false);
    Floats values = node.values;
    std::erase_if(values, [](double value) { return std::isnan(value); });
    std::ranges::sort(values);
    if (node.test == Test::kUnequal) return Search(node.feature, values, no, yes);
    if (node.test == Test::kEqual || node.test == Test::kMember || values.empty()) {
      const Entry search = Search(node.feature, values, yes, no);
      return node.nan_is_true ? Compare(node.feature, Test::kLessEqual, kInfinity, search, yes) : search;
    }
    if (!node.nan_is_true) return Compare(node.feature, node.test, values[0], yes, no);
    const auto opposite = static_cast<Test>(static_cast<int>(Test::kGreater) - static_cast<int>(node.test));
    return Compare(node.feature, opposite, values[0], no, yes);
  }

  const Forest& forest_;
  DType type_;
  std::vector<std::optional<Entry>> translated_;
  std::vector<Entry> entries_;
};

DType PositionType(int64_t count) {
  return count <= 1 << 8 ? DType::kU8 : count <= 1 << 16 ? DType::kU16 : DType::kU32;
}

Value PositionTable(const Ints& positions, int64_t count) {
  return Constant(Tensor::FromInts(PositionType(count), {std::ssize(positions)}, positions));
}

// A position from a table, in a form that needs no bounds check.
Expr Below(const Expr& position, const Expr& count) { return Min(Cast(DType::kIndex, position), count - 1); }

// The tables as constants, and the features that they test.
class Walker {
 public:
  Walker(const std::vector<Entry>& entries, Value x) : count_(std::ssize(entries)) {
    std::map<Feature, int64_t> numbers;
    for (const Entry& entry : entries) numbers[{entry.column, entry.negated}];
    std::vector<Feature> used;
    for (auto& [feature, number] : numbers) {
      number = std::ssize(used);
      used.push_back(feature);
    }
    Ints features;
    Ints children;
    Floats thresholds;
    for (const Entry& entry : entries) {
      features.push_back(numbers.at({entry.column, entry.negated}));
      children.push_back(entry.first_child);
      thresholds.push_back(entry.threshold);
    }
    values_ = FeatureValues(used, x);
    feature_ = PositionTable(features, std::ssize(used));
    first_child_ = PositionTable(children, count_);
    threshold_ = Constant(Tensor::FromDoubles(x.dtype(), {count_}, thresholds));
  }

  // [trees, rows]: where each row is after `steps` from each of the roots.
  Value Walk(const Ints& roots, int64_t steps) const {
    const Shape shape = {std::ssize(roots), values_.dim(1)};
    const Value root = PositionTable(roots, count_);
    const Value start = Compute(shape, [&](const Indices& i) { return root(i[0]); });
    return Loop(steps, {start}, [&](const Expr&, const Values& from) {
      return Values{Compute(shape, [&](const Indices& i) { return Step(from[0](i), i[1]); })};
    })[0];
  }

 private:
  using Feature = std::pair<int64_t, bool>;  // A column, and whether it is negated.

  // [features, rows], so that neighbouring walks share cache lines. `used` is sorted.
  static Value FeatureValues(const std::vector<Feature>& used, Value x) {
    const int64_t last = used.back().first;
    if (used[0].first < 0 || last >= kIndexLimit) Invalid("a tree tests a feature that does not exist");
    x = Require(x, last < x.dim(1), "a tree tests feature ", last, ", but the input has ", x.dim(1));
    Ints columns;
    Floats signs;
    for (const auto& [column, negated] : used) {
      columns.push_back(column);
      signs.push_back(negated ? -1 : 1);
    }
    const Value column = PositionTable(columns, last + 1);
    const Value sign = Constant(Tensor::FromDoubles(x.dtype(), {std::ssize(used)}, signs));
    return Compute({std::ssize(used), x.dim(0)},
                   [&](const Indices& i) { return x(i[1], Below(column(i[0]), x.dim(1))) * sign(i[0]); });
  }

  Expr Step(const Expr& position, const Expr& row) const {
    const Expr node = Below(position, count_);
    const Expr second = values_(Below(feature_(node), values_.dim(0)), row) <= threshold_(node);
    return first_child_(node) + Cast(position.dtype(), second);
  }

  int64_t count_;
  Value values_;
  Value feature_;
  Value first_child_;
  Value threshold_;
};

// [trees, rows]: the position of the leaf that each row reaches from each root. Trees of about the same depth
// go together, so that one deep tree does not hold up the others.
Value Leaves(const std::vector<Entry>& entries, const Ints& roots, Value x) {
  const Walker walker(entries, x);
  const auto depth = [&](int64_t tree) { return entries[roots[tree]].depth; };
  Ints order = Iota(0, std::ssize(roots));
  std::ranges::stable_sort(order, std::greater(), depth);
  Values parts;
  for (size_t next = 0; next < order.size();) {
    const int64_t steps = depth(order[next]);
    Ints batch;
    while (next < order.size() && (steps <= kShallow || 5 * depth(order[next]) > 4 * steps)) {
      batch.push_back(roots[order[next++]]);
    }
    parts.push_back(walker.Walk(batch, steps));
  }
  const Value sorted = Concat(parts, 0);
  const Value place = PositionTable(Inverse(order), std::ssize(order));
  return Compute(sorted.shape(),
                 [&](const Indices& i) { return sorted(Below(place(i[0]), sorted.dim(0)), i[1]); });
}

double NoVote(Reducer reducer) { return Identity(reducer, DType::kF64).AsDouble().value_or(0); }

// The weight that an entry gives to each target, or with a `width` of 1 to its only one.
Floats Votes(const Entry& entry, Reducer reducer, int64_t width) {
  Floats weights(width, NoVote(reducer));
  if (entry.leaf == nullptr) return weights;
  for (const auto& [target, weight] : entry.leaf->votes) {
    double& total = weights[width == 1 ? 0 : target];
    total = reducer == Reducer::kSum   ? total + weight
            : reducer == Reducer::kMax ? std::max(total, weight)
                                       : std::min(total, weight);
  }
  return weights;
}

// Boosted trees vote for one target each. They are grouped by it, and a leaf is one number.
Value ReduceGroups(const Forest& forest, Tables& tables, const Ints& roots, Value x) {
  std::vector<Ints> groups(forest.targets);
  for (const int64_t root : roots)
    groups[std::max<int64_t>(tables.entries()[root].target, 0)].push_back(root);
  const int64_t size = std::ssize(std::ranges::max(groups, {}, &Ints::size));
  const int64_t padding = tables.Place({});
  Ints grouped;
  for (Ints& group : groups) {
    group.resize(size, padding);
    grouped.insert(grouped.end(), group.begin(), group.end());
  }
  Floats weights;
  for (const Entry& entry : tables.entries()) weights.push_back(Votes(entry, forest.reducer, 1)[0]);
  const Value weight = Constant(Tensor::FromDoubles(x.dtype(), {std::ssize(weights)}, weights));
  const Value leaves = Leaves(tables.entries(), grouped, x);
  return Reduce(forest.reducer, {x.dim(0), forest.targets}, {size}, [&](const Indices& i, const Indices& r) {
    return weight(Below(leaves(i[1] * size + r[0], i[0]), weight.dim(0)));
  });
}

// Otherwise a leaf is a row of weights, which equal leaves share.
Value ReduceRows(const Forest& forest, const Tables& tables, const Ints& roots, Value x) {
  std::map<std::string, int64_t> numbers;
  std::string bytes;
  Ints row_list;
  for (const Entry& entry : tables.entries()) {
    const Floats votes = Votes(entry, forest.reducer, forest.targets);
    const std::string row = Tensor::FromDoubles(x.dtype(), {forest.targets}, votes).Raw();
    const auto [number, is_new] = numbers.try_emplace(row, numbers.size());
    if (is_new) bytes += row;
    row_list.push_back(number->second);
  }
  const int64_t count = std::ssize(numbers);
  const Value weights = Constant(Tensor::FromRaw(x.dtype(), {count, forest.targets}, bytes));
  const Value row = PositionTable(row_list, count);
  const Value leaves = Leaves(tables.entries(), roots, x);
  return Reduce(forest.reducer, {x.dim(0), forest.targets}, {std::ssize(roots)},
                [&](const Indices& i, const Indices& r) {
                  return weights(Below(row(Below(leaves(r[0], i[0]), row.dim(0))), count), i[1]);
                });
}

}  // namespace

Value Predict(const Forest& forest, Value x) {
  constexpr int64_t kMostTargets = 1 << 20;
  if (forest.roots.empty() || forest.targets < 1) Invalid("an ensemble needs a tree and a target");
  if (forest.targets > kMostTargets) Unsupported("an ensemble of ", forest.targets, " targets is too large");
  Tables tables(forest, x.dtype());
  Ints roots;
  for (const int64_t root : forest.roots) roots.push_back(tables.AddTree(root));
  const bool mixed = std::ranges::any_of(
      roots, [&](int64_t root) { return tables.entries()[root].target == Entry::kSeveralTargets; });
  const Value scores = mixed ? ReduceRows(forest, tables, roots, x) : ReduceGroups(forest, tables, roots, x);
  if (forest.reducer == Reducer::kSum) return scores;
  return Map(scores,
             [&](const Expr& e) { return Select(Eq(e, NoVote(forest.reducer)), Const(e.dtype(), 0), e); });
}

}  // namespace onnxcc
