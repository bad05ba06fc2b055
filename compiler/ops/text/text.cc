// StringConcat, StringSplit, StringNormalizer and RegexFullMatch.
#include <algorithm>

#include "ops/checks.h"
#include "ops/families.h"
#include "ops/scope.h"
#include "ops/tensor/indexing.h"
#include "ops/text/letter_case.h"
#include "ops/text/regex.h"
#include "ops/text/strings.h"
#include "ops/text/unicode.h"

namespace onnxcc {
namespace {

Outputs StringConcat(const OnnxNode& node) {
  const Value a = BytesOf(node.Required(0));
  const Value b = BytesOf(node.Required(1));
  const Shape shape = BroadcastShapes({ShapeOfStrings(a), ShapeOfStrings(b)});
  const Value front = BroadcastTo(a, Joined(shape, {a.dim(-1)}));
  const Value back = BroadcastTo(b, Joined(shape, {b.dim(-1)}));
  const Value lengths = LengthsOf(front);
  return {StringsOf(Compute(Joined(shape, {a.dim(-1) + b.dim(-1)}), [&](const Indices& all) {
    const Indices i = Part(all, 0, lengths.rank());
    return front(all) | back(Joined(i, {all.back() - Cast(DType::kIndex, lengths(i))}));
  }))};
}

Expr IsSpace(const Expr& byte) { return Eq(byte, ' ') || (byte >= '\t' && byte <= '\r'); }

// For each byte of each row, whether the delimiter starts there. Without a delimiter, whether a word does.
Value CutsIn(Value rows, const std::string& delimiter) {
  if (delimiter.empty()) {
    return Compute(rows.shape(), [&](const Indices& i) {
      return Ne(rows(i), 0) && !IsSpace(rows(i)) && (Eq(i[1], 0) || IsSpace(rows(i[0], i[1] - 1)));
    });
  }
  const Value mark = BytesOf(ConstantStrings({delimiter}, {}));
  return Reduce(Reducer::kMin, rows.shape(), mark.shape(),
                [&](const Indices& i, const Indices& r) { return Eq(rows(i[0], i[1] + r[0]), mark(r)); });
}

// Reads all strings in step, a byte at a time, counting their pieces and remembering where the last began.
Outputs StringSplit(const OnnxNode& node) {
  const Value bytes = BytesOf(node.Required(0));
  const Shape shape = ShapeOfStrings(bytes);
  const Expr count = Product(shape);
  const int64_t width = WidthOf(bytes);
  const std::string delimiter = node.String("delimiter", "");
  const int64_t gap = std::ssize(delimiter);
  const int64_t limit = node.Int("maxsplit", -1);
  const int64_t most_cuts = limit < 0 ? width : std::min(limit, width);
  const int64_t most_pieces = std::min(most_cuts, width / (gap == 0 ? 2 : gap)) + 1;

  const Value rows = Reshape(bytes, {count, width});
  const Value cuts = CutsIn(rows, delimiter);
  enum Carried : uint8_t { kPieces, kStart, kText };
  const Values initial = {Full({count}, Const(DType::kI32, gap == 0 ? 0 : 1)),
                          Full({count}, Const(DType::kI32, 0)),
                          Full({count, most_pieces, width}, Const(DType::kU8, 0))};
  const Values last = Loop(width, initial, [&](const Expr& at, const Values& before) {
    const Expr column = Cast(DType::kI32, at);
    const auto is_cut = [&](const Indices& i) {
      return cuts(i[0], at) && column >= before[kStart](i) && before[kPieces](i) <= most_cuts;
    };
    const Value pieces =
        Compute({count}, [&](const Indices& i) { return before[kPieces](i) + Cast(DType::kI32, is_cut(i)); });
    const Value start = Compute(
        {count}, [&](const Indices& i) { return Select(is_cut(i), column + gap, before[kStart](i)); });
    const Value text = Update(before[kText], {count}, [&](const Indices& i) {
      const Expr byte = rows(i[0], at);
      return Write{{i[0], pieces(i) - 1, column - start(i)},
                   byte,
                   Bool(gap > 0) || !IsSpace(byte) || pieces(i) > most_cuts};
    });
    return Values{pieces, start, text};
  });
  const Expr widest =
      RunTimeSize(Max(Reduce(Reducer::kMax, last[kPieces], {0}, kDropDims)(), 0), {0, most_pieces}, "pieces");
  return {StringsOf(Reshape(Slice(last[kText], 1, 0, widest), Joined(shape, {widest, width}))),
          Reshape(Cast(DType::kI64, last[kPieces]), shape)};
}

std::string Lowered(const std::string& text) {
  std::string lowered;
  for (const char32_t point : DecodeUtf8(text)) lowered += EncodeUtf8(ToLower(point));
  return lowered;
}

Outputs StringNormalizer(const OnnxNode& node) {
  const Value bytes = BytesOf(node.Required(0));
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

  Value rows = Reshape(bytes, {shape.back(), bytes.dim(-1)});
  if (!stopwords.empty()) {
    if (!is_exact) std::ranges::transform(stopwords, stopwords.begin(), Lowered);
    const Value compared = is_exact ? rows : WithCase(rows, ToLower, WidthInOtherCase(WidthOf(bytes)));
    const Value found = PositionsIn(stopwords, StringsOf(compared));
    const Value kept = TruePositions(Map(found, [](const Expr& position) { return position < 0; }));
    // If no word is left, an empty string stands in their place.
    rows = Compute({Max(kept.dim(0), 1), rows.dim(1)},
                   [&](const Indices& i) { return Select(i[0] < kept.dim(0), rows(kept(i[0]), i[1]), 0); });
  }
  // Strings from the model are only as wide as the longest of them, and may grow up to the capacity.
  const int64_t width =
      std::clamp(node.scope->limits.string, WidthOf(bytes), WidthInOtherCase(WidthOf(bytes)));
  if (action != "NONE") rows = WithCase(rows, action == "LOWER" ? ToLower : ToUpper, width);
  return {StringsOf(shape.size() == 2 ? Unsqueeze(rows, {0}) : rows)};
}

Outputs RegexFullMatch(const OnnxNode& node) {
  const Value bytes = BytesOf(node.Required(0));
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

}  // namespace

Operators TextOperators() {
  return {
      {"RegexFullMatch", 20, RegexFullMatch},
      {"StringConcat", 20, StringConcat},
      {"StringNormalizer", 10, StringNormalizer},
      {"StringSplit", 20, StringSplit},
  };
}

}  // namespace onnxcc
