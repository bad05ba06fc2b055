// The statements of a Program as lines of C. Loop counters are named by their depth:
//
//   for i101 < 8 {                      for (index_t i0 = 0; i0 < 8; ++i0) {
//     out[i101] = x0[i101] * 2.0          out[i0] = x0[i0] * 2.0f;
//   }                                   }
#pragma once

#include <functional>
#include <string>

#include "emit/emit.h"
#include "emit/expression.h"

namespace onnxcc {

class StatementWriter {
 public:
  // Gives the lines for a statement that calls a kernel, each indented by `indent` spaces.
  using KernelCallWriter = std::function<std::string(const Statement& call, int indent)>;

  // `expressions` must know the names of the function's parameters. A kernel calls no other, so its body
  // needs no `write_call`.
  StatementWriter(const Unit& unit, ExpressionWriter& expressions, KernelCallWriter write_call = nullptr)
      : unit_(unit), expressions_(expressions), write_call_(std::move(write_call)) {}

  // The lines between the braces of one function.
  std::string FunctionBody(const Statements& statements) &&;

 private:
  void WriteBlock(const Statements& statements);
  void WriteCompound(const Statement& statement);
  void WriteLine(std::string_view line);
  std::string OpenLoop(const Statement& loop);
  std::string DefineVariable(const Statement& definition);
  std::string SimpleStatement(const Statement& statement);

  const Unit& unit_;
  ExpressionWriter& expressions_;
  KernelCallWriter write_call_;
  std::string out_;
  int indent_ = 0;
  int loop_depth_ = 0;
  int sizes_defined_ = 0;
};

}  // namespace onnxcc
