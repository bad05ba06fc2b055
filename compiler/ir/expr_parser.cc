// A recursive descent, with precedence climbing for the infix operators. It calls the ordinary constructors,
// so what it reads is simplified as any other expression is.
#include "ir/expr_parser.h"

#include <algorithm>

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include "ir/keywords.h"
#include "support/error.h"

namespace onnxcc {
namespace {

constexpr int kDeepestParse = 200;

// The operator that `token` is written with: `a > b` is `b < a`, and `a != b` is `!(a == b)`.
std::string_view BasicInfix(std::string_view token) {
  if (token == ">") return "<";
  if (token == ">=") return "<=";
  return token == "!=" ? "==" : token;
}

}  // namespace

Expr ExprParser::Expression() {
  if (in_.Accept("let")) {
    do {
      if (!in_.token().starts_with('$')) in_.Expected("a name that starts with '$'");
      const std::string name = in_.Take();
      in_.Expect("=");
      scope_.names[name] = Infixes(Binding::kOr);
    } while (in_.Accept(","));
    in_.Expect("in");
  }
  return Infixes(Binding::kOr);
}

Exprs ExprParser::List(std::string_view open, std::string_view close) {
  Exprs list;
  in_.List(open, close, [&] { list.push_back(Expression()); });
  return list;
}

bool ExprParser::AtLiteral() const {
  Scanner ahead = in_;
  ahead.Accept("-");
  const std::string_view token = ahead.token();
  return token == "#" || token == "inf" || token == "nan" ||
         (!token.empty() && absl::ascii_isdigit(token[0]));
}

Scalar ExprParser::Literal(DType type) {
  if (in_.Accept("#")) {
    const int64_t bits = in_.TakeInteger();
    if (!IsFloat(type) || (Bits(type) < 64 && bits >> Bits(type) != 0)) Invalid(bits, " encodes no ", type);
    return bits;
  }
  if (type == DType::kBool && (in_.token() == "true" || in_.token() == "false")) return in_.Take() == "true";
  const std::string sign = in_.Accept("-") ? "-" : "";
  const std::string text = sign + in_.Take();
  if (double number = 0; IsFloat(type) && absl::SimpleAtod(text, &number)) return FromDouble(number, type);
  if (uint64_t n = 0; type == DType::kU64 && absl::SimpleAtoi(text, &n)) return static_cast<Scalar>(n);
  if (int64_t n = 0; absl::SimpleAtoi(text, &n) && RangeOf(type).Contains({n, n})) return n;
  Invalid("'", text, "' is no ", type);
}

DType ExprParser::Type() {
  const std::optional<DType> type = DTypeFromName(in_.token());
  if (!type) in_.Expected("a type");
  in_.Take();
  return *type;
}

Value ExprParser::TensorName() {
  const auto found = scope_.tensors.find(std::string(in_.token()));
  if (found == scope_.tensors.end()) in_.Expected("a tensor of this region");
  in_.Take();
  return found->second;
}

Expr ExprParser::Infixes(Binding at_least) {
  Expr left = Prefixed();
  while (true) {
    const std::string_view token = in_.token();
    const Infix* infix = std::ranges::find(kInfixes, BasicInfix(token), &Infix::text);
    if (infix == std::end(kInfixes) || infix->binding < at_least) return left;
    in_.Take();
    Expr right = Infixes(Tighter(infix->binding));
    if (token.starts_with('>')) std::swap(left, right);
    left = token == "!=" ? Ne(left, right) : Binary(infix->op, left, right);
  }
}

Expr ExprParser::Prefixed() {
  if (++depth_ > kDeepestParse) Invalid("the expression is nested too deeply");
  Expr e;
  if (!AtLiteral() && in_.Accept("-")) {
    e = -Prefixed();
  } else if (in_.Accept("!")) {
    e = !Prefixed();
  } else {
    e = Atom();
  }
  --depth_;
  return e;
}

Expr ExprParser::Atom() {
  if (AtLiteral()) {
    Scanner ahead = in_;
    ahead.Accept("-");
    const DType type = std::ranges::all_of(ahead.token(), absl::ascii_isdigit) ? DType::kIndex : DType::kF64;
    return ConstBits(type, type == DType::kIndex ? in_.TakeInteger() : Literal(type));
  }
  if (in_.AtTensor()) {
    const Value tensor = TensorName();
    const Indices indices = List();
    if (indices.size() != tensor.rank()) Invalid(indices.size(), " indices for a rank of ", tensor.rank());
    return tensor(indices);
  }
  if (in_.Accept("(")) {
    Expr inner = Expression();
    in_.Expect(")");
    return inner;
  }
  if (!in_.AtWord() && !in_.token().starts_with('$')) in_.Expected("an expression");
  const std::string word = in_.Take();
  return in_.token() == "(" ? Called(word) : Named(word);
}

Expr ExprParser::Named(const std::string& word) {
  if (word == "true" || word == "false") return Bool(word == "true");
  if (word == "acc" && scope_.accumulator) return Accumulator(*scope_.accumulator);
  if (word == "state" && scope_.state) return State(*scope_.state, List());
  if (int k = 0; IsAxisWord(word) && absl::SimpleAtoi(word.substr(1), &k) && k < scope_.extents.size()) {
    return Axis(k, scope_.extents[k]);
  }
  const auto found = scope_.names.find(word);
  if (found == scope_.names.end()) Invalid("'", word, "' is not defined here");
  return found->second;
}

// A lone literal is read in the type itself, which may have values that neither an index nor an f64 has.
Expr ExprParser::Converted(DType type) {
  in_.Expect("(");
  Scanner ahead = in_;
  ahead.Accept("#");
  ahead.Accept("-");
  ahead.Take();
  Expr e = AtLiteral() && ahead.token() == ")" ? ConstBits(type, Literal(type)) : Cast(type, Expression());
  in_.Expect(")");
  return e;
}

Expr ExprParser::Called(const std::string& function) {
  if (const std::optional<DType> type = DTypeFromName(function)) return Converted(*type);
  if (function == Name(Op::kBitcast)) {
    in_.Expect("(");
    const DType type = Type();
    const Exprs operands = List(",", ")");
    if (operands.size() != 1) Invalid("bitcast takes a type and one operand");
    return Bitcast(type, operands[0]);
  }
  const Exprs x = List("(", ")");
  if (x.size() == 3 && function == Name(Op::kSelect)) return Select(x[0], x[1], x[2]);
  if (x.size() == 3 && function == Name(Op::kQuantize)) return Quantize(x[0], x[1], x[2]);
  if (x.size() == 3 && function == Name(Op::kDequantize)) return Dequantize(x[0], x[1], x[2]);
  for (Op op = Op::kAdd; op < Op::kCast; op = static_cast<Op>(static_cast<int>(op) + 1)) {
    if (function != Name(op)) continue;
    if (x.size() == 2 && IsBinaryOp(op)) return Binary(op, x[0], x[1]);
    if (x.size() == 1 && IsUnaryOp(op)) return Unary(op, x[0]);
  }
  Invalid("there is no function '", function, "' of ", x.size(), " operands");
}

}  // namespace onnxcc
