// Reads the expressions of IR text.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "ir/expr.h"
#include "ir/expr_text.h"
#include "ir/scanner.h"

namespace onnxcc {

// What the names in an expression stand for.
struct TextScope {
  std::map<std::string, Value> tensors;
  std::map<std::string, Expr> names;  // Symbols, and subexpressions after `let`.
  Shape extents;                      // Of the axes.
  std::optional<DType> accumulator;
  std::optional<DType> state;
};

class ExprParser {
 public:
  ExprParser(Scanner& in, TextScope& scope) : in_(in), scope_(scope) {}

  Expr Expression();
  Exprs List(std::string_view open = "[", std::string_view close = "]");
  Scalar Literal(DType type);
  DType Type();
  Value TensorName();

 private:
  Expr Infixes(Binding at_least);
  Expr Prefixed();
  Expr Atom();
  Expr Named(const std::string& word);
  Expr Converted(DType type);
  Expr Called(const std::string& function);
  bool AtLiteral() const;

  Scanner& in_;
  TextScope& scope_;
  int depth_ = 0;
};

}  // namespace onnxcc
