// Spells the subexpressions from the leaves up, each once. A part that is long and repeated gets a name, as
// does one that lies too deep:
//
//   let $0 = %x[i0, i1] * %y[i0, i1] in $0 * exp($0)
#include "ir/expr_text.h"

#include <algorithm>
#include <cmath>
#include <ostream>

#include <absl/container/flat_hash_map.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_format.h>
#include "ir/graph.h"
#include "support/text.h"

namespace onnxcc {
namespace {

// Up to this length, repeating a shared subexpression reads better than naming it.
constexpr size_t kLongestRepeated = 20;
// Deeper nests are cut by a name, which bounds the recursion of the parser.
constexpr int kDeepestPhrase = 24;

bool IsTextLeaf(const Expr& e) { return e.Is(Op::kAxis) || e.Is(Op::kSymbol) || e.Is(Op::kLocal); }

class ExprPrinter {
 public:
  explicit ExprPrinter(const Spelling& spelling) : spelling_(spelling) {}

  std::string Print(const Expr& root) {
    const Exprs parts = Subexpressions({root});
    absl::flat_hash_map<Expr, int> uses;
    for (const Expr& part : parts) {
      if (IsTextLeaf(part)) continue;
      for (const Expr& operand : part.operands()) ++uses[operand];
    }
    std::vector<std::string> definitions;
    for (const Expr& part : parts) {
      Phrase phrase = Spell(part);
      if (!IsTextLeaf(part) && !part.operands().empty()) {
        for (const Expr& x : part.operands()) phrase.depth = std::max(phrase.depth, phrases_[x].depth + 1);
        const bool repeats = uses[part] > 1 && phrase.text.size() > kLongestRepeated;
        if (repeats || (phrase.depth > kDeepestPhrase && part != root)) {
          const std::string name = Cat("$", definitions.size());
          definitions.push_back(Cat(name, " = ", phrase.text));
          phrase = {name};
        }
      }
      phrases_[part] = std::move(phrase);
    }
    return definitions.empty() ? Text(root) : Cat("let ", Join(definitions), " in ", Text(root));
  }

 private:
  struct Phrase {
    std::string text;
    Binding binding = Binding::kAtom;
    int depth = 0;
  };

  std::string Text(const Expr& e, Binding at_least = Binding::kOr) {
    const Phrase& phrase = phrases_[e];
    return phrase.binding < at_least ? Cat("(", phrase.text, ")") : phrase.text;
  }

  // A constant leaves out its type where the other operand gives it.
  std::string Operand(const Expr& e, size_t k, Binding at_least = Binding::kOr) {
    const Expr& x = e.operand(k);
    const bool binary = IsBinaryOp(e.op()) && e.operands().size() == 2;
    if (binary && x.Is(Op::kConst) && !e.operand(1 - k).Is(Op::kConst) && x.dtype() != DType::kU64) {
      std::string bare = ScalarText(x.payload(), x.dtype());
      if (!bare.starts_with('#')) return bare;
    }
    return Text(x, at_least);
  }

  std::string Operands(const Expr& e) {
    std::string text;
    for (size_t k = 0; k < e.operands().size(); ++k) text += (k == 0 ? "" : ", ") + Operand(e, k);
    return text;
  }

  static Phrase SpellConstant(const Expr& e) {
    const std::string text = ScalarText(e.payload(), e.dtype());
    const bool implied = e.dtype() == DType::kIndex || e.dtype() == DType::kF64 || e.dtype() == DType::kBool;
    return {implied && !text.starts_with('#') ? text : Cat(e.dtype(), "(", text, ")")};
  }

  Phrase SpellInfix(const Expr& e, const Infix& infix) {
    std::string text = Operand(e, 0, infix.binding);
    for (size_t k = 1; k < e.operands().size(); ++k) {
      const std::string right = Operand(e, k, Tighter(infix.binding));
      const bool subtracts = e.Is(Op::kAdd) && e.dtype() == DType::kIndex && e.operand(k).AsInt() < 0 &&
                             e.operand(k).Is(Op::kConst);
      text += subtracts ? Cat(" - ", right.substr(1)) : Cat(" ", infix.text, " ", right);
    }
    return {text, infix.binding};
  }

  Phrase SpellMemory(const Expr& e) {
    const std::string lanes = e.lanes() > 1 ? Cat(" : ", e.lanes()) : "";
    const std::string element = Cat(Text(e.operand(0), Binding::kAtom), "[", Text(e.operand(1)), lanes, "]");
    return e.Is(Op::kAddress) ? Phrase{"&" + element, Binding::kPrefix} : Phrase{element};
  }

  Phrase Spell(const Expr& e) {
    for (const Infix& infix : kInfixes) {
      if (e.Is(infix.op)) return SpellInfix(e, infix);
    }
    switch (e.op()) {
      case Op::kConst:
        return SpellConstant(e);
      case Op::kAxis:
        return {Cat("i", e.payload())};
      case Op::kSymbol:
        return {spelling_.symbol(e)};
      case Op::kAccumulator:
        return {"acc"};
      case Op::kLoad:
        return {Cat(spelling_.tensor(e.tensor()), "[", Operands(e), "]")};
      case Op::kState:
        return {Cat("state[", Operands(e), "]")};
      case Op::kNot:
      case Op::kNeg:
        return {Cat(e.Is(Op::kNot) ? "!" : "-", Text(e.operand(0), Binding::kAtom)), Binding::kPrefix};
      case Op::kCast:
        return {Cat(e.dtype(), "(", Operands(e), ")")};
      case Op::kBitcast:
        return {Cat("bitcast(", e.dtype(), ", ", Operands(e), ")")};
      case Op::kLocal:
        return {e.name()};
      case Op::kElement:
      case Op::kAddress:
        return SpellMemory(e);
      case Op::kRuntime:
        return {Cat(e.name(), "(", Operands(e), ")")};
      default:
        return {Cat(Name(e.op()), "(", Operands(e), ")")};
    }
  }

  const Spelling& spelling_;
  absl::flat_hash_map<Expr, Phrase> phrases_;
};

}  // namespace

std::string ExprText(const Expr& e, const Spelling& spelling) {
  return e.defined() ? ExprPrinter(spelling).Print(e) : "undefined";
}

std::string ScalarText(Scalar value, DType type) {
  if (type == DType::kBool) return value != 0 ? "true" : "false";
  if (type == DType::kU64) return Cat(static_cast<uint64_t>(value));
  if (!IsFloat(type)) return Cat(value);
  const double number = ToDouble(value, type);
  if (std::isnan(number)) return FromDouble(NAN, type) == value ? "nan" : Cat("#", value);
  if (std::isinf(number)) return number < 0 ? "-inf" : "inf";
  if (number == std::trunc(number) && std::abs(number) < 1e7) return absl::StrFormat("%.1f", number);
  for (int digits = 1; digits <= 17; ++digits) {
    const std::string text = absl::StrFormat("%.*g", digits, number);
    double read = 0;
    if (absl::SimpleAtod(text, &read) && FromDouble(read, type) == value) {
      return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
    }
  }
  return Cat("#", value);
}

std::ostream& operator<<(std::ostream& out, const Expr& e) {
  const auto tensor = [](Value value) {
    return Cat("%", value.node->serial, value.result == 0 ? "" : Cat("_", value.result));
  };
  return out << ExprText(e, {tensor, [](const Expr& symbol) { return symbol.name(); }});
}

}  // namespace onnxcc
