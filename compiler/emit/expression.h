// Expressions as C, free of undefined behaviour for every value of their operands.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <string>

#include "ir/program.h"

namespace onnxcc {

// The C type of an element in memory, and of a variable that holds `e`.
std::string StorageType(DType type);
std::string VariableType(const Expr& e);

// An array of that size, as a member of a struct.
std::string ArrayMember(DType type, const std::string& name, int64_t bytes);

std::string Literal(DType type, Scalar value);

class ExpressionWriter {
 public:
  // What to call an axis, a symbol or a pointer. Other variables go by their own names.
  void SetName(const Expr& e, std::string name) { names_[e] = std::move(name); }

  // Says whether a pointer leads into a flash that plain loads do not reach.
  void SetInFlash(const Expr& pointer, bool in_flash);
  bool PointsIntoFlash(const Expr& e) const;

  std::string operator()(const Expr& e) const { return Write(e).text; }
  std::string Assignment(const Expr& target, const Expr& value) const;

 private:
  // C's precedence levels, loosest first.
  enum Level : uint8_t { kChoice, kLogical, kComparison, kBitwise, kSum, kProduct, kPrefix, kPrimary };
  struct Text {
    std::string text;
    Level level;
  };

  Text Write(const Expr& e) const;
  std::string Operand(const Expr& e, Level least) const;
  Text Call(const std::string& function, const Exprs& arguments) const;
  Text Infix(const Expr& a, std::string_view op, const Expr& b, Level level) const;
  static Text Converted(const std::string& type, const Text& value);

  Text Memory(const Expr& e) const;
  Text Index(const Expr& e) const;
  Text Integer(const Expr& e) const;
  Text Float(const Expr& e) const;
  Text Boolean(const Expr& e) const;
  Text Conversion(const Expr& e) const;
  Text Reinterpretation(const Expr& e) const;

  absl::flat_hash_map<Expr, std::string> names_;
  absl::flat_hash_set<Expr> in_flash_;
};

}  // namespace onnxcc
