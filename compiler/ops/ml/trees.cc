// The tree ensembles of ai.onnx.ml: two ways to write a Forest as attributes.
#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "ops/checks.h"
#include "ops/families.h"
#include "ops/ml/forest.h"
#include "ops/ml/ml.h"

namespace onnxcc {
namespace {

using Test = Forest::Test;

template <typename List>
List Sized(List list, size_t size, std::string_view name) {
  if (list.size() != size) Invalid(name, " has ", list.size(), " elements instead of ", size);
  return list;
}

Ints Column(const OnnxNode& node, const std::string& name, size_t size) {
  return Sized(node.IntList(name), size, name);
}

Ints NanIsTrue(const OnnxNode& node, size_t size) {
  const std::string name = "nodes_missing_value_tracks_true";
  return node.IntList(name).empty() ? Ints(size) : Column(node, name, size);
}

// A list of floats, or the tensor that stands for it in double precision.
Floats Numbers(const OnnxNode& node, const std::string& name) {
  const std::string precise = name + "_as_tensor";
  Floats list = node.FloatList(name);
  return node.HasAttribute(precise) ? node.TensorAttribute(precise).ToDoubles() : list;
}

// Integers are compared as f32, as ONNX Runtime and scikit-learn compare them.
Value Features(Value x) { return FeatureRows(x, x.dtype() == DType::kF64 ? DType::kF64 : DType::kF32); }

// In the order in which TreeEnsemble numbers them.
enum class Aggregate : uint8_t { kAverage, kSum, kMin, kMax };

Value Aggregated(Forest forest, Aggregate aggregate, Value x) {
  if (aggregate == Aggregate::kMin) forest.reducer = Reducer::kMin;
  if (aggregate == Aggregate::kMax) forest.reducer = Reducer::kMax;
  const Value scores = Predict(forest, Features(x));
  return aggregate == Aggregate::kAverage ? scores / static_cast<double>(forest.roots.size()) : scores;
}

template <typename Enum>
Enum Numbered(int64_t number, Enum last, std::string_view what) {
  if (number < 0 || number > static_cast<int64_t>(last)) Invalid(what, " cannot be ", number);
  return static_cast<Enum>(number);
}

int64_t PositionOf(const Strings& names, const std::string& name) {
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) Invalid("'", name, "' is not one of ", Join(names));
  return found - names.begin();
}

// The form in which nodes have a tree and a number. The attributes of the votes start with `prefix`.
Forest ReadNumberedNodes(const OnnxNode& node, const std::string& prefix) {
  const Strings test_names = {"BRANCH_LEQ", "BRANCH_LT",  "BRANCH_GTE",    "BRANCH_GT",
                              "BRANCH_EQ",  "BRANCH_NEQ", "BRANCH_MEMBER", "LEAF"};
  Numbers(node, "nodes_hitrates");  // Only a hint.
  const Strings tests = node.StringList("nodes_modes");
  const size_t size = tests.size();
  const Ints trees = Column(node, "nodes_treeids", size);
  const Ints numbers = Column(node, "nodes_nodeids", size);
  const Ints features = Column(node, "nodes_featureids", size);
  const Ints if_true = Column(node, "nodes_truenodeids", size);
  const Ints if_false = Column(node, "nodes_falsenodeids", size);
  const Ints nan_is_true = NanIsTrue(node, size);
  const Floats values = Sized(Numbers(node, "nodes_values"), size, "nodes_values");

  Forest forest;
  std::map<std::pair<int64_t, int64_t>, int64_t> positions;
  std::set<int64_t> seen_trees;
  for (int64_t k = 0; k < std::ssize(tests); ++k) {
    if (!positions.try_emplace({trees[k], numbers[k]}, k).second)
      Invalid("node ", numbers[k], " is repeated");
    if (seen_trees.insert(trees[k]).second) forest.roots.push_back(k);
  }
  const auto find = [&](int64_t tree, int64_t number) {
    const auto found = positions.find({tree, number});
    if (found == positions.end()) Invalid("tree ", tree, " has no node ", number);
    return found->second;
  };
  for (size_t k = 0; k < size; ++k) {
    const auto test = static_cast<Test>(PositionOf(test_names, tests[k]));
    if (test == Test::kMember) Unsupported("BRANCH_MEMBER is only known in TreeEnsemble");
    if (test == Test::kLeaf) {
      forest.nodes.emplace_back();
      continue;
    }
    forest.nodes.push_back({.test = test,
                            .feature = features[k],
                            .values = {values[k]},
                            .if_true = find(trees[k], if_true[k]),
                            .if_false = find(trees[k], if_false[k]),
                            .nan_is_true = nan_is_true[k] != 0});
  }

  const Floats weights = Numbers(node, prefix + "_weights");
  const Ints vote_trees = Column(node, prefix + "_treeids", weights.size());
  const Ints vote_nodes = Column(node, prefix + "_nodeids", weights.size());
  const Ints targets = Column(node, prefix + "_ids", weights.size());
  for (size_t k = 0; k < weights.size(); ++k) {
    forest.nodes[find(vote_trees[k], vote_nodes[k])].votes.emplace_back(targets[k], weights[k]);
  }
  return forest;
}

Value WithBase(Value scores, const Floats& base) {
  if (base.empty()) return Cast(DType::kF32, scores);
  const Value offsets = Constant(Tensor::FromDoubles(scores.dtype(), {std::ssize(base)}, base));
  return Cast(DType::kF32, scores + RequireShape(offsets, {scores.dim(1)}, "base_values"));
}

Outputs TreeEnsembleRegressor(const OnnxNode& node) {
  Forest forest = ReadNumberedNodes(node, "target");
  forest.targets = node.Int("n_targets", 1);
  // With one target, ONNX Runtime keeps only a leaf's first vote. The decision_leaf option of skl2onnx counts
  // on that: it repeats the vote for each class.
  for (Forest::Node& leaf : forest.nodes) {
    if (forest.targets == 1 && leaf.votes.size() > 1) leaf.votes.resize(1);
  }
  const auto aggregate = static_cast<Aggregate>(
      PositionOf({"AVERAGE", "SUM", "MIN", "MAX"}, node.String("aggregate_function", "SUM")));
  const Value scores = Aggregated(std::move(forest), aggregate, node[0]);
  return Transformed(ReadPostTransform(node), WithBase(scores, Numbers(node, "base_values")));
}

// The trees of two classes may score the second alone: with its probability if no weight is negative and
// nothing follows, and otherwise with a margin.
Value BinaryScores(const OnnxNode& node, Forest& forest) {
  bool is_probability = ReadPostTransform(node) == PostTransform::kNone;
  for (Forest::Node& leaf : forest.nodes) {
    for (auto& [target, weight] : leaf.votes) {
      target = 0;
      is_probability = is_probability && weight >= 0;
    }
  }
  Floats base = Numbers(node, "base_values");
  if (base.size() == 2) base = {base[1]};
  const Value second = WithBase(Predict(forest, Features(node[0])), base);
  return is_probability ? WithComplement(second) : BothClasses(second);
}

Outputs TreeEnsembleClassifier(const OnnxNode& node) {
  const ClassLabels labels(node, "classlabels_int64s");
  Forest forest = ReadNumberedNodes(node, "class");
  const Ints classes = node.IntList("class_ids");
  const PostTransform transform = ReadPostTransform(node);
  if (labels.size() != 2 || std::set(classes.begin(), classes.end()).size() != 1) {
    forest.targets = labels.size();
    const Value scores = WithBase(Predict(forest, Features(node[0])), Numbers(node, "base_values"));
    return {labels.Best(scores), Transformed(transform, scores)};
  }
  // Exporters write such votes for class 0. If they name class 1, the first class is left without a score.
  const Value scores = BinaryScores(node, forest);
  const Value shown = Compute(scores.shape(), [&](const Indices& i) {
    return Select(Bool(classes[0] == 1) && Eq(i[1], 0), 0, scores(i));
  });
  return {labels.Best(scores), Transformed(transform, shown)};
}

// The form in which branches and leaves are listed apart. Here the leaves follow the branches.
Forest ReadListedNodes(const OnnxNode& node) {
  node.MarkRead("nodes_hitrates");  // Only a hint.
  const Ints tests = node.TensorAttribute("nodes_modes").ToInts();
  const size_t size = tests.size();
  const Floats splits = Sized(node.TensorAttribute("nodes_splits").ToDoubles(), size, "nodes_splits");
  const Floats weights = node.TensorAttribute("leaf_weights").ToDoubles();
  const Ints targets = Column(node, "leaf_targetids", weights.size());
  const Ints features = Column(node, "nodes_featureids", size);
  const Ints nan_is_true = NanIsTrue(node, size);
  const auto position = [&](int64_t number, bool is_leaf) {
    if (number < 0 || number >= std::ssize(is_leaf ? weights : splits)) Invalid("there is no node ", number);
    return is_leaf ? number + std::ssize(splits) : number;
  };
  const auto children = [&](const std::string& side) {
    Ints numbers = Column(node, "nodes_" + side + "nodeids", size);
    const Ints is_leaf = Column(node, "nodes_" + side + "leafs", size);
    for (size_t k = 0; k < size; ++k) numbers[k] = position(numbers[k], is_leaf[k] != 0);
    return numbers;
  };
  const Ints if_true = children("true");
  const Ints if_false = children("false");
  const Floats members = node.HasAttribute("membership_values")
                             ? node.TensorAttribute("membership_values").ToDoubles()
                             : Floats();

  Forest forest;
  auto next_set = members.begin();
  for (size_t k = 0; k < size; ++k) {
    const Test test = Numbered(tests[k], Test::kMember, "a node's mode");
    Floats values = {splits[k]};
    if (test == Test::kMember) {
      if (next_set == members.end()) Invalid("membership_values has too few sets");
      const auto end = std::find_if(next_set, members.end(), [](double value) { return std::isnan(value); });
      values.assign(next_set, end);
      next_set = end == members.end() ? end : end + 1;
    }
    forest.nodes.push_back({test, features[k], values, if_true[k], if_false[k], nan_is_true[k] != 0, {}});
  }
  for (size_t k = 0; k < weights.size(); ++k) forest.nodes.emplace_back().votes = {{targets[k], weights[k]}};
  for (const int64_t root : node.IntList("tree_roots")) forest.roots.push_back(position(root, false));
  forest.targets = node.Int("n_targets", 1);
  return forest;
}

Outputs TreeEnsemble(const OnnxNode& node) {
  const Aggregate aggregate =
      Numbered(node.Int("aggregate_function", 1), Aggregate::kMax, "aggregate_function");
  const PostTransform transform =
      Numbered(node.Int("post_transform", 0), PostTransform::kProbit, "post_transform");
  return Transformed(transform, Aggregated(ReadListedNodes(node), aggregate, ExpectFloat(node[0])));
}

}  // namespace

Operators TreeOperators() {
  return {
      {"ai.onnx.ml.TreeEnsemble", 5, TreeEnsemble, Operator::kWidened},
      {"ai.onnx.ml.TreeEnsembleClassifier", 1, TreeEnsembleClassifier},
      {"ai.onnx.ml.TreeEnsembleRegressor", 1, TreeEnsembleRegressor},
  };
}

}  // namespace onnxcc
