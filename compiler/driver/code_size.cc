// Only the C compiler knows the size of the code and of its stack, so they are estimated from the operations
// that it will see.
#include "driver/code_size.h"

#include <algorithm>
#include <cmath>

#include "support/math.h"

namespace onnxcc {
namespace {

constexpr int64_t kOperationsPerLoop = 6;
constexpr int64_t kOperationsPerPolynomial = 24;
constexpr int64_t kOperationsPerFunction = 8;

double CodeBytes(const Statements& statements, const Costs& costs) {
  int64_t others = kOperationsPerFunction;
  int64_t on_floats = 0;
  ForEachStatement(statements, [&](const Statement& statement) {
    if (statement.kind == Statement::kFor || statement.kind == Statement::kSpan) others += kOperationsPerLoop;
    if (statement.kind == Statement::kRun) others += std::ssize(statement.operands);
    for (const Expr& e : Subexpressions(statement.operands)) {
      if (e.op() < Op::kAdd || e.Is(Op::kLocal) || e.Is(Op::kCast) || e.dtype() == DType::kIndex) continue;
      const bool displacement = e.Is(Op::kAddress) && e.operand(1).Is(Op::kConst);
      if (displacement || (e.Is(Op::kRuntime) && e.name() == "i32_held")) continue;
      (IsFloat(e.dtype()) ? on_floats : others) +=
          e.op() >= Op::kExp && e.op() <= Op::kAtanh ? kOperationsPerPolynomial : 1;
    }
  });
  return Real(others) * costs.code_bytes + Real(on_floats) * costs.float_code_bytes;
}

// As if each variable that is in scope were spilled, and each loop kept a few pointers.
int64_t FrameBytes(const Statements& statements, int64_t word) {
  constexpr int64_t kWordsPerLoop = 4;
  int64_t own = 0;
  int64_t deepest = 0;
  for (const Statement& statement : statements) {
    const Expr variable = statement.kind <= Statement::kArray ? statement.operands[0] : Expr();
    if (statement.kind == Statement::kArray) own += ByteSize(variable.dtype(), variable.payload());
    if (statement.kind == Statement::kDeclare)
      own += std::max(word, ByteSize(variable.dtype(), variable.lanes()));
    if (!HasBody(statement)) continue;
    const int64_t inner = std::max(FrameBytes(statement.body, word), FrameBytes(statement.otherwise, word));
    deepest = std::max(deepest, inner + kWordsPerLoop * word);
  }
  return own + deepest;
}

}  // namespace

int64_t EstimateStackBytes(const Program& program, const Target& target) {
  // The saved registers of the run, of a kernel and of a function of the C library.
  constexpr int64_t kSavedWords = 48;
  const int64_t word = std::max(target.address_bits / 8, 4);
  int64_t deepest = 0;
  for (const Kernel& kernel : program.kernels)
    deepest = std::max(deepest, FrameBytes(kernel.body, word) + word * std::ssize(kernel.parameters));
  return kSavedWords * word + FrameBytes(program.body, word) + deepest;
}

int64_t EstimateCodeBytes(const Program& program, const Target& target) {
  double bytes = CodeBytes(program.body, target.costs);
  for (const Kernel& kernel : program.kernels) bytes += CodeBytes(kernel.body, target.costs);
  return std::llround(bytes);
}

}  // namespace onnxcc
