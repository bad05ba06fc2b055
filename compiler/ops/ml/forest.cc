// The splits and the leaves of some trees share one numbering, splits first, and make a block. A step down a
// tree is
//
//   node = children[block, node, keys[key[block, node]] <= word[block, node]]
//
// until the node is a leaf. With small blocks a child takes one byte, and with large ones more leaves are
// shared. The size that takes the fewest bytes is chosen.
#include "ops/ml/forest.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>

#include "ops/checks.h"
#include "ops/ml/splits.h"

namespace onnxcc {
namespace {

// Finding a tree's block and looking a word up in a shared table take time, so each must save this share of
// the bytes.
constexpr double kLeastSavingOfBlocks = 0.08;
constexpr double kLeastSavingOfSharing = 0.15;

using Members = std::set<Subtree, std::greater<>>;  // In this order, a split comes before its children.

struct Blocks {
  std::vector<Members> members;
  Ints of_tree;        // The block of each tree.
  int64_t splits = 0;  // The most splits that any block has.
  int64_t leaves = 0;  // The most leaves that any block has.

  int64_t numbers() const { return splits + leaves; }
};

DType PositionType(int64_t count) {
  if (count <= 1 << 8) return DType::kU8;
  return count <= 1 << 16 ? DType::kU16 : DType::kU32;
}

Value PositionTable(const Ints& dims, const Ints& positions) {
  return Constant(Tensor::FromInts(PositionType(std::ranges::max(positions) + 1), dims, positions));
}

// Adds the splits and leaves of a tree to `members`, and returns how many were new.
int64_t AddMembers(const Splits& forest, Subtree root, Members& members) {
  const size_t before = members.size();
  for (std::vector<Subtree> open = {root}; !open.empty();) {
    const Subtree subtree = open.back();
    open.pop_back();
    if (members.insert(subtree).second && !IsLeaf(subtree))
      open.insert(open.end(), {forest.splits[subtree].passed, forest.splits[subtree].failed});
  }
  return static_cast<int64_t>(members.size() - before);
}

int64_t CountLeaves(const Members& members) { return std::ranges::count_if(members, IsLeaf); }

Blocks Measured(Blocks blocks) {
  for (const Members& members : blocks.members) {
    blocks.leaves = std::max(blocks.leaves, CountLeaves(members));
    blocks.splits = std::max(blocks.splits, std::ssize(members) - CountLeaves(members));
  }
  return blocks;
}

Blocks OneBlock(const Splits& forest) {
  Blocks blocks{std::vector<Members>(1), Ints(forest.roots.size())};
  for (const Subtree root : forest.roots) AddMembers(forest, root, blocks.members[0]);
  return Measured(std::move(blocks));
}

// Packs the trees into blocks of at most `room` splits and as many leaves, by best fit in decreasing order of
// size. Gives up if a tree is too large, or if the trees have more than `most_members` in all.
std::optional<Blocks> BlocksOf(const Splits& forest, int64_t room, int64_t most_members) {
  std::vector<Members> trees(forest.roots.size());
  Ints sizes;
  for (size_t k = 0; k < trees.size(); ++k) {
    most_members -= AddMembers(forest, forest.roots[k], trees[k]);
    sizes.push_back(std::max(CountLeaves(trees[k]), std::ssize(trees[k]) - CountLeaves(trees[k])));
    if (sizes.back() > room || most_members < 0) return std::nullopt;
  }
  Ints order = Iota(0, std::ssize(trees));
  std::ranges::stable_sort(order, std::greater(), [&](int64_t k) { return sizes[k]; });
  Blocks blocks{.of_tree = Ints(trees.size())};
  std::multimap<int64_t, int64_t> by_room;
  for (const int64_t k : order) {
    auto found = by_room.lower_bound(sizes[k]);
    if (found == by_room.end()) {
      found = by_room.emplace(room, blocks.members.size());
      blocks.members.emplace_back();
    }
    blocks.members[blocks.of_tree[k] = found->second].merge(trees[k]);
    by_room.emplace(found->first - sizes[k], found->second);
    by_room.erase(found);
  }
  return Measured(std::move(blocks));
}

Blocks SmallestBlocks(const Splits& forest, DType type, int64_t most_members) {
  const auto bytes = [&](const Blocks& blocks) {
    const int64_t split = 1 + ByteSize(type, 1) + ByteSize(PositionType(blocks.numbers()), 2);
    const int64_t block =
        blocks.splits * split + blocks.leaves * ByteSize(type, std::ssize(forest.leaves[0]));
    return static_cast<double>(block * std::ssize(blocks.members)) /
           (blocks.members.size() > 1 ? 1 - kLeastSavingOfBlocks : 1);
  };
  Blocks best = OneBlock(forest);
  for (const int64_t room : {1 << 15, 1 << 7}) {
    std::optional<Blocks> blocks =
        2 * room < best.numbers() ? BlocksOf(forest, room, most_members) : std::nullopt;
    if (blocks && bytes(*blocks) < bytes(best)) best = *std::move(blocks);
  }
  return best;
}

// A table of integers, or of their positions in a shorter one if many are equal.
Formula SharedTable(DType type, const Ints& dims, Ints words) {
  const std::set<int64_t> set(words.begin(), words.end());
  const Ints distinct(set.begin(), set.end());
  const int64_t count = std::ssize(distinct);
  const int64_t bytes = ByteSize(PositionType(count), std::ssize(words)) + ByteSize(type, count);
  if (static_cast<double>(bytes) >
      (1 - kLeastSavingOfSharing) * static_cast<double>(ByteSize(type, std::ssize(words))))
    return Constant(Tensor::FromInts(type, dims, words));
  for (int64_t& word : words) word = std::ranges::lower_bound(distinct, word) - distinct.begin();
  return [shared = Constant(Tensor::FromInts(type, {count}, distinct)),
          position = PositionTable(dims, words)](const Indices& i) { return shared(position(i)); };
}

// The keys that the splits use, in order. Where they are most of the columns they are all, which needs no
// table.
std::vector<SplitKey> KeysOf(const Splits& forest, const Blocks& blocks) {
  std::set<SplitKey> keys;
  for (const Members& members : blocks.members) {
    for (const Subtree member : members) {
      if (!IsLeaf(member)) keys.insert(forest.splits[member].key);
    }
  }
  const SplitKey last = *keys.rbegin();
  if (last.kind == SplitKey::kColumn && last.column < 2 * std::ssize(keys)) {
    for (int64_t column = 0; column < last.column; ++column) keys.insert({.column = column});
  }
  return {keys.begin(), keys.end()};
}

// The value of each key for each row of `x`, as [rows, keys].
Value KeyValues(const Splits& forest, const std::vector<SplitKey>& keys, Value x) {
  const DType type = BitsType(x.dtype());
  Ints columns;
  Ints signs;
  Ints categories;
  for (const SplitKey& key : keys) {
    if (key.column < 0 || key.column >= kIndexLimit) Invalid("a tree tests a feature that does not exist");
    columns.push_back(key.column);
    if (key.kind != SplitKey::kCategories) {
      signs.push_back(key.kind == SplitKey::kNegatedColumn ? RangeOf(type).min : 0);
      continue;
    }
    // No word has the bits of those that fill up the last key.
    const Ints& all = forest.categories.at(key.column);
    for (int64_t k = 0; k < kCategoriesInKey; ++k)
      categories.push_back(all[std::min(key.part * kCategoriesInKey + k, std::ssize(all) - 1)]);
  }
  const int64_t last = std::ranges::max(columns);
  x = Require(x, last < x.dim(1), "a tree tests feature ", last, ", but the input has ", x.dim(1));
  const Value column = PositionTable({std::ssize(keys)}, columns);
  const auto bits = [&](const Expr& row, const Expr& k) {
    return Bitcast(type, x(row, columns == Iota(0, last + 1) ? k : column(k)));
  };
  const int64_t ordered = std::ssize(signs);
  const int64_t sets = std::ssize(keys) - ordered;
  const Value sign = Constant(Tensor::FromInts(type, {ordered}, signs));
  const Value of_order = Compute({x.dim(0), ordered}, [&](const Indices& i) {
    return ColumnKey(signs == Ints(ordered) ? bits(i[0], i[1]) : bits(i[0], i[1]) ^ sign(i[1]));
  });
  if (sets == 0) return of_order;
  const Value held =
      Compute({x.dim(0), sets}, [&](const Indices& i) { return CategoryBits(bits(i[0], i[1] + ordered)); });
  const Value category = Constant(Tensor::FromInts(type, {sets, kCategoriesInKey}, categories));
  const Value of_sets = Sum(held.shape(), {kCategoriesInKey}, [&](const Indices& i, const Indices& r) {
    return ShiftLeft(Cast(type, Eq(held(i), category(i[1], r[0]))), Cast(type, r[0]));
  });
  return Concat({of_order, of_sets}, 1);
}

class Tables {
 public:
  Tables(const Splits& forest, Blocks blocks) : forest_(forest), blocks_(std::move(blocks)) {
    for (const Members& members : blocks_.members) {
      std::map<Subtree, int64_t>& numbers = numbers_.emplace_back();
      int64_t next_split = 0;
      int64_t next_leaf = blocks_.splits;
      for (const Subtree member : members) numbers[member] = IsLeaf(member) ? next_leaf++ : next_split++;
    }
    block_ = PositionTable({std::ssize(forest.roots)}, blocks_.of_tree);
  }

  // The number of the leaf that each row reaches in each tree, by row and tree.
  Formula Leaves(Value x) const {
    Ints numbers;
    for (size_t k = 0; k < forest_.roots.size(); ++k)
      numbers.push_back(numbers_[blocks_.of_tree[k]].at(forest_.roots[k]));
    const Value root =
        Constant(Tensor::FromInts(PositionType(blocks_.numbers()), {std::ssize(numbers)}, numbers));
    if (blocks_.splits == 0) return [root](const Indices& i) { return root(i[1]); };
    // Walks that are neighbours overlap. Those of many rows in one tree also share its tables in the cache.
    constexpr int64_t kManyRows = 8;
    const bool by_tree = x.dim(0).AsInt().value_or(0) >= kManyRows;
    const auto stored = [by_tree](const Indices& i) { return by_tree ? Indices{i[1], i[0]} : i; };
    const Value start =
        Compute(stored({x.dim(0), root.dim(0)}), [&](const Indices& i) { return root(stored(i)[1]); });
    const auto step = StepOn(x);
    const Value end = Walk(start, blocks_.splits, forest_.depth, [&](const Indices& i, const Expr& node) {
      return step(Joined(stored(i), {node}));
    });
    return [end, stored](const Indices& i) { return end(stored(i)); };
  }

  // By tree, the number of a leaf, and its weight's position.
  Formula Weights(DType type) const {
    const int64_t width = std::ssize(forest_.leaves[0]);
    Floats weights(numbers_.size() * blocks_.leaves * width);
    for (int64_t block = 0; block < std::ssize(numbers_); ++block) {
      for (const auto& [member, number] : numbers_[block]) {
        if (!IsLeaf(member)) continue;
        const int64_t place = block * blocks_.leaves + number - blocks_.splits;
        std::ranges::copy(forest_.leaves[~member], weights.begin() + place * width);
      }
    }
    const Value table =
        Constant(Tensor::FromDoubles(type, {std::ssize(numbers_), blocks_.leaves, width}, weights));
    return [this, table](const Indices& i) {
      return table(BlockOf(i[0]), Clamp(Cast(DType::kIndex, i[1]) - blocks_.splits, 0, blocks_.leaves - 1),
                   i[2]);
    };
  }

 private:
  Expr BlockOf(const Expr& tree) const { return numbers_.size() > 1 ? block_(tree) : 0; }

  // The next node, by row, tree and node. After its splits, each block has the idle one that Walk() asks for.
  Formula StepOn(Value x) const {
    const std::vector<SplitKey> keys = KeysOf(forest_, blocks_);
    const Ints dims = {std::ssize(numbers_), blocks_.splits + 1};
    Ints key_numbers(ElementCount(dims));
    Ints words(key_numbers.size());
    Ints children(2 * key_numbers.size());
    for (int64_t block = 0; block < dims[0]; ++block) {
      for (const auto& [member, number] : numbers_[block]) {
        if (IsLeaf(member)) continue;
        const Split& split = forest_.splits[member];
        const int64_t place = block * dims[1] + number;
        key_numbers[place] = std::ranges::lower_bound(keys, split.key) - keys.begin();
        words[place] = split.word;
        children[2 * place] = numbers_[block].at(split.failed);
        children[2 * place + 1] = numbers_[block].at(split.passed);
      }
    }
    const Value values = KeyValues(forest_, keys, x);
    const DType type = values.dtype();
    const Value key = PositionTable(dims, key_numbers);
    const Formula word = SharedTable(type, dims, std::move(words));
    const Value child =
        Constant(Tensor::FromInts(PositionType(blocks_.numbers()), {dims[0], dims[1], 2}, children));
    const int64_t first_set = std::ranges::find(keys, SplitKey::kCategories, &SplitKey::kind) - keys.begin();
    return [=, this](const Indices& i) {
      const Indices place = {BlockOf(i[1]), i[2]};
      Expr tested = values(i[0], key(place));
      Expr most = word(place);
      if (first_set < values.dim(1).payload()) {
        // Both kinds of test are done as one, since a processor could not predict a branch between them.
        // `ordered` is all ones for `key <= word`, which stays as it is, and zero for a set, which becomes
        // `key & word <= 0`.
        const Expr ordered = ShiftRight(Cast(type, key(place)) - first_set, ConstBits(type, Bits(type) - 1));
        tested = tested & (most | ordered);
        most = most & ordered;
      }
      return child(place[0], place[1], Cast(DType::kIndex, Unsigned(tested) <= Unsigned(most)));
    };
  }

  const Splits& forest_;
  Blocks blocks_;
  std::vector<std::map<Subtree, int64_t>> numbers_;  // For each block.
  Value block_;
};

}  // namespace

Value Predict(const Forest& forest, Value x) {
  constexpr int64_t kMostTargets = 1 << 20;
  if (forest.roots.empty() || forest.targets < 1) Invalid("an ensemble needs a tree and a target");
  if (forest.targets > kMostTargets) Unsupported("an ensemble of ", forest.targets, " targets is too large");
  const Splits splits = SplitsOf(forest, x.dtype());
  // Trees that share most of their nodes would grow, if each block had its own copy.
  const int64_t most_members = 2 * (std::ssize(forest.nodes) + std::ssize(splits.roots));
  const Tables tables(splits, SmallestBlocks(splits, x.dtype(), most_members));
  const Formula leaf = tables.Leaves(x);
  const Formula weight = tables.Weights(x.dtype());
  const int64_t trees = std::ssize(splits.roots) / (splits.grouped ? forest.targets : 1);
  const Value scores =
      Reduce(forest.reducer, {x.dim(0), forest.targets}, {trees}, [&](const Indices& i, const Indices& r) {
        const Expr tree = splits.grouped ? i[1] * trees + r[0] : r[0];
        return weight({tree, leaf({i[0], tree}), splits.grouped ? 0 : i[1]});
      });
  if (forest.reducer == Reducer::kSum) return scores;
  return Map(scores,
             [&](const Expr& e) { return Select(Eq(e, NoVote(forest.reducer)), Const(e.dtype(), 0), e); });
}

}  // namespace onnxcc
