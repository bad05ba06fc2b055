// Expressions as C, free of undefined behaviour for every value of their operands.
//
// C's own operator is used wherever the ranges of the operands prove it safe, and a function of the runtime
// elsewhere. The sum of two i32 is `a + b` if it cannot overflow, and `i32_add(a, b)` if it can. Parentheses
// stand only where precedence needs them or a C compiler would warn without them.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <string>

#include "ir/program.h"

namespace onnxcc {

// The C type of an element in memory, and of a variable that holds `e`.
std::string StorageType(DType type);
std::string VariableType(const Expr& e);

// The line "TYPE name[count];" for an array of that many bytes, and of at least one element.
std::string DeclareArray(DType type, const std::string& name, int64_t bytes);

// Whether C can spell this f32 or f64 in decimal. Infinities, NaNs and subnormals have no portable literal.
bool HasDecimalLiteral(DType type, Scalar value);
// A constant of exactly that value. A float without a decimal literal becomes a call of the runtime.
std::string Literal(DType type, Scalar value);

// On a Harvard machine such as the AVR, plain loads do not reach the flash.
enum class AddressSpace : uint8_t { kRam, kFlash };

// Writes the expressions of one C function.
class ExpressionWriter {
 public:
  // What to call an axis, a symbol or a pointer. Other variables go by their own names.
  void SetName(const Expr& e, std::string name) { names_[e] = std::move(name); }

  // A pointer leads into RAM unless it, or the pointer that it is derived from, was said not to.
  void SetAddressSpace(const Expr& pointer, AddressSpace space) { spaces_[pointer] = space; }
  AddressSpace AddressSpaceOf(const Expr& e) const;

  std::string operator()(const Expr& e) const { return Write(e).text; }
  std::string Assignment(const Expr& target, const Expr& value) const;

 private:
  // C's precedence levels, loosest first.
  enum Level : uint8_t { kChoice, kLogical, kComparison, kBitwise, kSum, kProduct, kPrefix, kPrimary };
  // An expression in C, with the precedence of its outermost operator.
  struct Text {
    std::string text;
    Level level;
  };

  Text Write(const Expr& e) const;
  // In parentheses if it binds less tightly than `least`.
  std::string Operand(const Expr& e, Level least) const;
  Text Call(const std::string& function, const Exprs& arguments) const;
  Text Infix(const Expr& a, std::string_view op, const Expr& b, Level level) const;
  static Level OperandLevel(Level level);
  static Text Converted(const std::string& type, const Text& value);

  // One for each family of operations.
  Text Memory(const Expr& e) const;
  Text Index(const Expr& e) const;
  Text Integer(const Expr& e) const;
  Text Float(const Expr& e) const;
  Text Boolean(const Expr& e) const;
  Text Conversion(const Expr& e) const;
  Text ToFloat(const Expr& e) const;
  Text FloatToInteger(const Expr& e) const;
  Text IntegerToInteger(const Expr& e) const;
  Text Reinterpretation(const Expr& e) const;

  absl::flat_hash_map<Expr, std::string> names_;
  absl::flat_hash_map<Expr, AddressSpace> spaces_;
};

}  // namespace onnxcc
