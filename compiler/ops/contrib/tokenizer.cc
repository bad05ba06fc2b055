// com.microsoft.Tokenizer, which scikit-learn's text vectorisers are exported with.
//
// All three of its modes are a search for the leftmost longest matches of a pattern, in all strings at once.
// Separators are first overwritten with zero bytes, which the automaton takes for the ends of a text. The
// tokens are then the runs of bytes that are left:
//
//   "to be, or"  -- ", " -->  "to be..or"  -- " " -->  "to.be..or"  -->  "to", "be", "or"
#include <algorithm>

#include "ops/families.h"
#include "ops/operand.h"
#include "ops/tensor/indexing.h"
#include "ops/text/regex.h"
#include "ops/text/strings.h"

namespace onnxcc {
namespace {

constexpr int64_t kMostBytesInCharacter = 4;

Expr StartsCharacter(const Expr& byte) { return Ne(byte, 0) && Ne(byte & 0xC0, 0x80); }

Expr CharacterSize(const Expr& first_byte) {
  return 1 + Cast(DType::kI32, first_byte >= 0xC0) + Cast(DType::kI32, first_byte >= 0xE0) +
         Cast(DType::kI32, first_byte >= 0xF0);
}

// For each byte of `text`, [strings, width], the size of the longest match that starts there. Where there is
// none the size is negative, since zero is that of an empty match.
Value LongestMatches(Value text, const std::string& pattern) {
  const Automaton automaton = CompileRegex(pattern);
  const Value classes = Constant(automaton.classes);
  const Value starts = Constant(automaton.starts);
  const Value next = Constant(automaton.next);
  const Value accepts = Constant(automaton.accepts);
  const Shape& shape = text.shape();
  const auto class_at = [&](const Indices& i, const Expr& offset) {
    return classes(text(i[0], i[1] + offset));
  };
  const Values initial = {ScalarOf(Bool(true)),
                          Compute(shape, [&](const Indices& i) { return starts(class_at(i, -1)); }),
                          Full(shape, Const(DType::kI32, -1))};
  // An automaton runs from each byte. They all take a step at a time, until the last has stopped.
  return While(text.dim(1) + 1, initial, [&](const Expr& step, const Values& before) {
    const Value states =
        Compute(shape, [&](const Indices& i) { return next(before[1](i), class_at(i, step)); });
    const Value sizes = Compute(shape, [&](const Indices& i) {
      return Select(accepts(before[1](i), class_at(i, step)), Cast(DType::kI32, step), before[2](i));
    });
    const Expr stopped = Everywhere(shape, [&](const Indices& i) { return states(i) < Automaton::kStart; });
    return Values{ScalarOf(!stopped), states, sizes};
  })[2];
}

// Takes the matches of positive `sizes` from left to right, and passes over those that start inside a taken
// one. Gives for each byte the end of the last match that was taken at it or before it.
Value EndsOfTaken(Value sizes) {
  return Update(Full(sizes.shape(), Const(DType::kI32, 0)), sizes.shape(), [&](const Indices& i) {
    const Expr last_end = State(DType::kI32, {i[0], i[1] - 1});
    const Expr is_taken = sizes(i) > 0 && last_end <= Cast(DType::kI32, i[1]);
    return Write{i, Select(is_taken, Cast(DType::kI32, i[1]) + sizes(i), last_end)};
  });
}

// A separator that matches the empty string removes the next character, as in ONNX Runtime.
Value WithoutSeparator(Value text, const std::string& pattern) {
  const Value sizes = Map(LongestMatches(text, pattern), text, [](const Expr& size, const Expr& byte) {
    return Select(Eq(size, 0) && StartsCharacter(byte), CharacterSize(byte), size);
  });
  const Value ends = EndsOfTaken(sizes);
  return Compute(text.shape(),
                 [&](const Indices& i) { return Select(Cast(DType::kI32, i[1]) < ends(i), 0, text(i)); });
}

// `sizes`, without the matches of fewer than `least` characters.
Value LongEnough(Value sizes, Value text, int64_t least) {
  if (least == 1) return sizes;
  const Value firsts = Map(text, [](const Expr& byte) { return Cast(DType::kI32, StartsCharacter(byte)); });
  const Value characters = Cumulative(Reducer::kSum, firsts, 1);
  return Compute(sizes.shape(), [&](const Indices& i) {
    const Expr last = i[1] + Cast(DType::kIndex, sizes(i)) - 1;
    return Select(characters(i[0], last) - characters(i[0], i[1] - 1) >= least, sizes(i), 0);
  });
}

struct Tokens {
  Value counts;  // [strings]
  Value starts;  // [strings, tokens]
  Value sizes;   // [strings, width]: of the token that starts at a byte.
};

Tokens ListTokens(Value sizes, int64_t most_tokens) {
  const Value ends = EndsOfTaken(sizes);
  const Value is_start = Compute(
      ends.shape(), [&](const Indices& i) { return Cast(DType::kI32, ends(i) > ends(i[0], i[1] - 1)); });
  const Value numbers = Cumulative(Reducer::kSum, is_start, 1);
  const Value starts =
      Update(Full({ends.dim(0), most_tokens}, Const(DType::kI32, 0)), ends.shape(), [&](const Indices& i) {
        return Write{{i[0], Cast(DType::kIndex, numbers(i)) - 1}, Cast(DType::kI32, i[1]), is_start(i) > 0};
      });
  return {Pick(numbers, 1, numbers.dim(1) - 1), starts, sizes};
}

// [strings, tokens, bytes]: the tokens of each string, between the marks if there are any, and then padding.
Value Arranged(const OnnxNode& node, Value text, const Tokens& tokens, int64_t token_width) {
  constexpr int kStartOfText = 2;
  constexpr int kEndOfText = 3;
  const bool is_marked = node.Flag("mark");
  const int64_t marks = is_marked ? 2 : 0;
  const Value padding = BytesOf(ConstantStrings({node.String("pad_value")}, {}));
  // Where no string has a token there are no marks either.
  const Expr most = Reduce(Reducer::kMax, tokens.counts, {0}, kDropDims)();
  const Expr columns =
      RunTimeSize(Select(most > 0, most + marks, 0), {0, tokens.starts.dim(1).range().max + marks}, "tokens");
  return Compute({text.dim(0), columns, std::max(token_width, WidthOf(padding))}, [&](const Indices& i) {
    const Expr token = i[1] - marks / 2;
    const Expr count = tokens.counts(i[0]);
    const Expr start = Cast(DType::kIndex, tokens.starts(i[0], token));
    const Expr own = Select(Cast(DType::kI32, i[2]) < tokens.sizes(i[0], start), text(i[0], start + i[2]), 0);
    const Expr byte = Select(Cast(DType::kI32, token) < count, own, padding(i[2]));
    if (!is_marked) return byte;
    const auto mark = [&](int code) { return Select(Eq(i[2], 0), Const(DType::kU8, code), 0); };
    const Expr unless_first = Select(Eq(Cast(DType::kI32, token), count), mark(kEndOfText), byte);
    return Select(token < 0, mark(kStartOfText), unless_first);
  });
}

// The result has one more axis than the input, whose length depends on the data.
Outputs Tokenizer(const OnnxNode& node) {
  const Value bytes = BytesOf(node.Required(0));
  const Shape shape = ShapeOfStrings(bytes);
  if (shape.size() != 1 && shape.size() != 2) Invalid("the input must have the shape [C] or [N, C]");
  const Strings separators = node.StringList("separators");
  const std::string expression = node.String("tokenexp", "");
  if (separators.empty() && expression.empty()) Invalid("give either separators or tokenexp");
  const int64_t least = CountAttribute(node, "mincharnum");
  const bool by_character = separators.empty() ? expression == "." : separators == Strings{""};
  if (by_character && least > 1) Invalid("mincharnum must be 1 where each character is a token");

  const int64_t width = WidthOf(bytes);
  Value text = Reshape(bytes, {Product(shape), width});
  std::string pattern = expression;
  if (by_character) {
    pattern = "(?s).";
  } else if (!separators.empty()) {
    for (const std::string& separator : separators) text = WithoutSeparator(text, separator);
    pattern = "(?s).+";
  }
  const Value sizes = LongEnough(LongestMatches(text, pattern), text, least);
  const Tokens tokens = ListTokens(sizes, std::max<int64_t>(width / least, 1));
  const Value table = Arranged(node, text, tokens, by_character ? kMostBytesInCharacter : width);
  return {StringsOf(Reshape(table, Joined(shape, Part(table.shape(), 1))))};
}

}  // namespace

Operators TokenizerOperators() { return {{"com.microsoft.Tokenizer", 1, Tokenizer}}; }

}  // namespace onnxcc
