// The code is priced by counting the operations that the C compiler will see, each at the target's average
// bytes for an integer or a float operation. The stack is that of the run plus that of the largest kernel.
#include "driver/code_size.h"

#include <algorithm>
#include <cmath>

#include "support/math.h"

namespace onnxcc {
namespace {

constexpr int64_t kOperationsPerLoop = 6;
constexpr int64_t kOperationsPerPolynomial = 24;
constexpr int64_t kOperationsPerFunction = 8;

// Leaves, conversions and index arithmetic mostly fold into the operands of other instructions.
bool IsFreeOfCode(const Expr& e) {
  if (e.op() < Op::kAdd || e.Is(Op::kLocal) || e.Is(Op::kCast) || e.dtype() == DType::kIndex) return true;
  const bool is_displacement = e.Is(Op::kAddress) && e.operand(1).Is(Op::kConst);
  return is_displacement || (e.Is(Op::kRuntime) && e.name() == "i32_held");
}

double CodeBytes(const Statements& statements, const Costs& costs) {
  int64_t on_integers = kOperationsPerFunction;
  int64_t on_floats = 0;
  ForEachStatement(statements, [&](const Statement& statement) {
    if (statement.kind == Statement::kFor || statement.kind == Statement::kSpan)
      on_integers += kOperationsPerLoop;
    if (statement.kind == Statement::kRun) on_integers += std::ssize(statement.operands);
    for (const Expr& e : Subexpressions(statement.operands)) {
      if (IsFreeOfCode(e)) continue;
      const bool is_transcendental = e.op() >= Op::kExp && e.op() <= Op::kAtanh;
      int64_t& operations = IsFloat(e.dtype()) ? on_floats : on_integers;
      operations += is_transcendental ? kOperationsPerPolynomial : 1;
    }
  });
  return Real(on_integers) * costs.code_bytes + Real(on_floats) * costs.float_code_bytes;
}

// As if each variable that is in scope were spilled, and each loop kept a few pointers.
int64_t FrameBytes(const Statements& statements, int64_t word) {
  constexpr int64_t kWordsPerLoop = 4;
  int64_t own = 0;
  int64_t deepest = 0;
  for (const Statement& statement : statements) {
    if (statement.kind == Statement::kArray) {
      const Expr& array = statement.operands[0];
      own += ByteSize(array.dtype(), array.payload());
    } else if (statement.kind == Statement::kDeclare) {
      const Expr& variable = statement.operands[0];
      own += std::max(word, ByteSize(variable.dtype(), variable.lanes()));
    }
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
