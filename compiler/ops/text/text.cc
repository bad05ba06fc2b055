// The operators that are about text.
#include <algorithm>

#include "ops/checks.h"
#include "ops/contrib/tokenizer.h"
#include "ops/families.h"
#include "ops/scope.h"
#include "ops/tensor/indexing.h"
#include "ops/text/regex.h"
#include "ops/text/strings.h"
#include "ops/text/unicode.h"

namespace onnxcc {
namespace {

Value BytesInput(const OnnxNode& node, size_t k) {
  if (!node.Has(k)) Invalid("input ", k, " is missing");
  return BytesOf(node.inputs[k]);
}

Shape ShapeOfStrings(Value bytes) { return Part(bytes.shape(), 0, bytes.rank() - 1); }

Outputs StringConcat(const OnnxNode& node) {
  const Value a = BytesInput(node, 0);
  const Value b = BytesInput(node, 1);
  const Shape shape = BroadcastShapes({ShapeOfStrings(a), ShapeOfStrings(b)});
  const Value front = BroadcastTo(a, Joined(shape, {a.dim(-1)}));
  const Value back = BroadcastTo(b, Joined(shape, {b.dim(-1)}));
  const Value lengths = LengthsOf(front);
  return {StringsOf(Compute(Joined(shape, {a.dim(-1) + b.dim(-1)}), [&](const Indices& all) {
    const Indices i = Part(all, 0, lengths.rank());
    return front(all) | back(Joined(i, {all.back() - Cast(DType::kIndex, lengths(i))}));
  }))};
}

// For each byte of each row, whether a new piece starts with it (at white space) or a delimiter does.
Value CutsIn(Value rows, const std::string& delimiter, const std::function<Expr(const Expr&)>& is_space) {
  if (delimiter.empty()) {
    return Compute(rows.shape(), [&](const Indices& i) {
      return Ne(rows(i), 0) && !is_space(rows(i)) && (Eq(i[1], 0) || is_space(rows(i[0], i[1] - 1)));
    });
  }
  const Value mark = BytesOf(ConstantStrings({delimiter}, {}));
  return Reduce(Reducer::kMin, rows.shape(), mark.shape(),
                [&](const Indices& i, const Indices& r) { return Eq(rows(i[0], i[1] + r[0]), mark(r)); });
}

// Reads all strings in step, a byte at a time, counting their pieces and remembering where the last began.
Outputs StringSplit(const OnnxNode& node) {
  const Value bytes = BytesInput(node, 0);
  const Shape shape = ShapeOfStrings(bytes);
  const Expr count = Product(shape);
  const int64_t width = WidthOf(bytes);
  const std::string delimiter = node.String("delimiter", "");
  const int64_t gap = std::ssize(delimiter);
  const int64_t limit = node.Int("maxsplit", -1);
  const int64_t most_cuts = limit < 0 ? width : std::min(limit, width);
  const int64_t most_pieces = std::min(most_cuts, width / (gap == 0 ? 2 : gap)) + 1;

  const auto is_space = [](const Expr& byte) { return Eq(byte, ' ') || (byte >= '\t' && byte <= '\r'); };
  const Value rows = Reshape(bytes, {count, width});
  const Value cuts = CutsIn(rows, delimiter, is_space);
  const Values initial = {Full({count}, Const(DType::kI32, gap == 0 ? 0 : 1)),
                          Full({count}, Const(DType::kI32, 0)),
                          Full({count, most_pieces, width}, Const(DType::kU8, 0))};
  const Values last = Loop(width, initial, [&](const Expr& at, const Values& before) {
    const Expr column = Cast(DType::kI32, at);
    const auto is_cut = [&](const Indices& i) {
      return cuts(i[0], at) && column >= before[1](i) && before[0](i) <= most_cuts;
    };
    const Value pieces =
        Compute({count}, [&](const Indices& i) { return before[0](i) + Cast(DType::kI32, is_cut(i)); });
    const Value start =
        Compute({count}, [&](const Indices& i) { return Select(is_cut(i), column + gap, before[1](i)); });
    const Value text = Update(before[2], {count}, [&](const Indices& i) {
      const Expr byte = rows(i[0], at);
      return Write{{i[0], pieces(i) - 1, column - start(i)},
                   byte,
                   Bool(gap > 0) || !is_space(byte) || pieces(i) > most_cuts};
    });
    return Values{pieces, start, text};
  });
  const Expr widest =
      RunTimeSize(Max(Reduce(Reducer::kMax, last[0], {0}, kDropDims)(), 0), {0, most_pieces}, "pieces");
  return {StringsOf(Reshape(Slice(last[2], 1, 0, widest), Joined(shape, {widest, width}))),
          Reshape(Cast(DType::kI64, last[0]), shape)};
}

using CaseMapping = char32_t (*)(char32_t);

constexpr int64_t kTwoBytePoints = 0x800;  // The code points below it take one or two bytes in UTF-8.

// The generated code changes each byte in place, through a table of 4 KiB. So it changes only the letters of
// one or two bytes whose other case is just as long.
char32_t MapInPlace(CaseMapping mapping, char32_t point) {
  const char32_t other = mapping(point);
  return point < kTwoBytePoints && EncodeUtf8(other).size() == EncodeUtf8(point).size() ? other : point;
}

// `rows` is [strings, width].
Value WithCase(Value rows, CaseMapping mapping) {
  Ints mapped;
  for (char32_t point = 0; point < kTwoBytePoints; ++point) mapped.push_back(MapInPlace(mapping, point));
  const Value table = Constant(Tensor::FromInts(DType::kI16, {kTwoBytePoints}, mapped));
  return Compute(rows.shape(), [&](const Indices& i) {
    const auto byte = [&](int offset) { return Cast(DType::kI16, rows(i[0], i[1] + offset)); };
    const auto is_pair = [&](int k) {
      return byte(k) >= 0xC2 && byte(k) < 0xE0 && Eq(byte(k + 1) & 0xC0, 0x80);
    };
    const auto pair = [&](int k) { return table((byte(k) & 0x1F) * 64 + (byte(k + 1) & 0x3F)); };
    const Expr other =
        Select(is_pair(0), pair(0) / 64 + 0xC0, Select(is_pair(-1), pair(-1) % 64 + 0x80, byte(0)));
    return Cast(DType::kU8, Select(byte(0) < 0x80, table(byte(0)), other));
  });
}

std::string Lowered(const std::string& text) {
  std::string lowered;
  for (const char32_t point : DecodeUtf8(text)) lowered += EncodeUtf8(MapInPlace(ToLower, point));
  return lowered;
}

Outputs StringNormalizer(const OnnxNode& node) {
  const Value bytes = BytesInput(node, 0);
  const Shape shape = ShapeOfStrings(bytes);
  if (shape.size() != 1 && (shape.size() != 2 || shape[0] != 1))
    Invalid("the input must have the shape [C] or [1, C]");
  const std::string action = node.Choice("case_change_action", {"NONE", "LOWER", "UPPER"});
  const bool is_exact = node.Flag("is_case_sensitive");
  Strings stopwords = node.StringList("stopwords");
  if (const std::string locale = node.String("locale", "");
      locale.starts_with("tr") || locale.starts_with("az")) {
    Unsupported("the case rules of the locale ", locale, " are not supported");
  }
  if (action != "NONE" || (!is_exact && !stopwords.empty())) {
    node.scope->Note("case is known for the common Latin, Greek, Cyrillic and Armenian letters only");
  }

  Value rows = Reshape(bytes, {shape.back(), bytes.dim(-1)});
  if (!stopwords.empty()) {
    if (!is_exact) std::ranges::transform(stopwords, stopwords.begin(), Lowered);
    const Value found = PositionsIn(stopwords, StringsOf(is_exact ? rows : WithCase(rows, ToLower)));
    const Value kept = TruePositions(Map(found, [](const Expr& position) { return position < 0; }));
    // If no word is left, an empty string stands in their place.
    rows = Compute({Max(kept.dim(0), 1), rows.dim(1)},
                   [&](const Indices& i) { return Select(i[0] < kept.dim(0), rows(kept(i[0]), i[1]), 0); });
  }
  if (action != "NONE") rows = WithCase(rows, action == "LOWER" ? ToLower : ToUpper);
  return {StringsOf(shape.size() == 2 ? Unsqueeze(rows, {0}) : rows)};
}

Outputs RegexFullMatch(const OnnxNode& node) {
  const Value bytes = BytesInput(node, 0);
  const Shape shape = ShapeOfStrings(bytes);
  const Automaton automaton = CompileRegex(node.String("pattern", ""));
  const Value classes = Constant(automaton.classes);
  const Value next = Constant(automaton.next);
  const Value start = Full(shape, Const(DType::kU16, Automaton::kStart));
  // One step past the width, so that the longest string ends with a zero too.
  const Value states = Update(start, Joined(shape, {bytes.dim(-1) + 1}), [&](const Indices& at) {
    const Indices i = Part(at, 0, start.rank());
    return Write{i, next(State(DType::kU16, i), classes(bytes(at)))};
  });
  return Map(states, [](const Expr& state) { return Eq(state, Automaton::kMatched); });
}

// The pool of a TfIdfVectorizer and its input, with each string replaced by a number.
std::pair<Ints, Value> Tokens(const OnnxNode& node) {
  const Strings words = node.StringList("pool_strings");
  Ints pool = node.IntList("pool_int64s");
  if (words.empty()) return {pool, Cast(DType::kI64, ExpectInteger(node[0]))};
  if (!pool.empty()) Invalid("it has both pool_strings and pool_int64s");
  std::map<std::string, int64_t> first;
  for (const std::string& word : words) pool.push_back(first.emplace(word, pool.size()).first->second);
  return {pool, PositionsIn(words, StringsOf(BytesInput(node, 0)))};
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

  const std::string mode = node.Choice("mode", {"TF", "IDF", "TFIDF"});
  const Floats weights = node.FloatList("weights");
  if (mode == "IDF") counts = Map(counts, [](const Expr& count) { return Min(count, 1); });
  if (mode != "TF" && !weights.empty()) {
    if (weights.size() != targets.size()) Invalid("it needs one weight for each of ngram_indexes");
    Floats by_column(std::ranges::max(targets) + 1, 1.0);
    for (size_t k = 0; k < targets.size(); ++k) by_column[targets[k]] = weights[k];
    counts = counts * Constant(Tensor::FromDoubles(DType::kF32, {std::ssize(by_column)}, by_column));
  }
  return input.rank() == 1 ? Squeeze(counts, {0}) : counts;
}

}  // namespace

Operators TextOperators() {
  return {
      {"RegexFullMatch", 20, RegexFullMatch},     {"StringConcat", 20, StringConcat},
      {"StringNormalizer", 10, StringNormalizer}, {"StringSplit", 20, StringSplit},
      {"TfIdfVectorizer", 9, TfIdfVectorizer},    {"com.microsoft.Tokenizer", 1, Tokenizer},
  };
}

}  // namespace onnxcc
