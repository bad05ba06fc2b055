// TfIdfVectorizer. For each length n, every n-gram of the input is gathered, with each allowed number of
// tokens skipped, and is looked up in the pool by binary search. A hit adds one to its column. The bigrams of
// "a b c" with up to one token skipped are "a b", "b c" and "a c".
#include <algorithm>
#include <map>

#include "ops/checks.h"
#include "ops/families.h"
#include "ops/text/strings.h"

namespace onnxcc {
namespace {

// The pool of a TfIdfVectorizer and its input, with each string replaced by a number.
std::pair<Ints, Value> Tokens(const OnnxNode& node) {
  const Strings words = node.StringList("pool_strings");
  Ints pool = node.IntList("pool_int64s");
  if (words.empty()) return {pool, Cast(DType::kI64, ExpectInteger(node[0]))};
  if (!pool.empty()) Invalid("it has both pool_strings and pool_int64s");
  std::map<std::string, int64_t> first;
  for (const std::string& word : words) pool.push_back(first.emplace(word, pool.size()).first->second);
  return {pool, PositionsIn(words, node.Required(0))};
}

// Adds to `counts` the occurrences of the rows of `grams`, whose columns in `counts` are `targets`.
Value CountGrams(Value counts, Value tokens, const Tensor& grams, const Ints& targets, int64_t most_skipped) {
  const int64_t n = grams.dims()[1];
  const Expr length = tokens.dim(1);
  const Shape places = {tokens.dim(0), n == 1 ? 1 : std::min(most_skipped, length.range().max) + 1, length};
  const auto position = [](const Indices& i, const Expr& k) { return i[2] + k * (i[1] + 1); };
  const Value found = FindRows(
      grams, Compute(Joined(places, {n}), [&](const Indices& i) { return tokens(i[0], position(i, i[3])); }));
  const Value columns = Constant(Tensor::FromInts(DType::kI32, {std::ssize(targets)}, targets));
  return Update(counts, places, [&](const Indices& i) {
    const Indices at = {i[0], Cast(DType::kIndex, columns(found(i)))};
    return Write{at, State(DType::kF32, at) + 1, found(i) >= 0 && position(i, n - 1) < length};
  });
}

// `targets` gives the column of each n-gram in the pool.
Value WeightedCounts(const OnnxNode& node, Value counts, const Ints& targets) {
  const std::string mode = node.Choice("mode", {"TF", "IDF", "TFIDF"});
  const Floats weights = node.FloatList("weights");
  if (mode == "IDF") counts = Map(counts, [](const Expr& count) { return Min(count, 1); });
  if (mode != "TF" && !weights.empty()) {
    if (weights.size() != targets.size()) Invalid("it needs one weight for each of ngram_indexes");
    Floats by_column(std::ranges::max(targets) + 1, 1.0);
    for (size_t k = 0; k < targets.size(); ++k) by_column[targets[k]] = weights[k];
    counts = counts * Constant(Tensor::FromDoubles(DType::kF32, {std::ssize(by_column)}, by_column));
  }
  return counts;
}

Outputs TfIdfVectorizer(const OnnxNode& node) {
  constexpr int64_t kMostColumns = 1 << 26;
  const auto [pool, input] = Tokens(node);
  if (input.rank() != 1 && input.rank() != 2) Invalid("the input must have the shape [C] or [N, C]");
  const Value tokens = input.rank() == 1 ? Unsqueeze(input, {0}) : input;
  const int64_t shortest = node.Int("min_gram_length");
  const int64_t longest = node.Int("max_gram_length");
  const int64_t most_skipped = node.Int("max_skip_count");
  const Ints targets = node.IntList("ngram_indexes");
  if (shortest < 1 || longest < shortest || most_skipped < 0)
    Invalid("its lengths or skips are out of range");
  if (targets.empty() || std::ranges::min(targets) < 0 || std::ranges::max(targets) >= kMostColumns) {
    Invalid("ngram_indexes is empty or out of range");
  }
  Ints starts = node.IntList("ngram_counts");
  starts.push_back(std::ssize(pool));
  if (starts[0] < 0 || !std::ranges::is_sorted(starts)) Invalid("ngram_counts does not divide the pool");

  Value counts = Full({tokens.dim(0), std::ranges::max(targets) + 1}, Const(DType::kF32, 0));
  auto target = targets.begin();
  for (int64_t n = 1; n < starts.size(); ++n) {
    const Ints items(pool.begin() + starts[n - 1], pool.begin() + starts[n]);
    const int64_t count = std::ssize(items) / n;
    if (items.size() % n != 0 || count > targets.end() - target)
      Invalid("the pool does not match ngram_indexes");
    const Ints own(target, target + count);
    target += count;
    if (count == 0 || n < shortest || n > longest) continue;
    counts = CountGrams(counts, tokens, Tensor::FromInts(DType::kI64, {count, n}, items), own, most_skipped);
  }

  counts = WeightedCounts(node, counts, targets);
  return input.rank() == 1 ? Squeeze(counts, {0}) : counts;
}

}  // namespace

Operators TfIdfOperators() { return {{"TfIdfVectorizer", 9, TfIdfVectorizer}}; }

}  // namespace onnxcc
