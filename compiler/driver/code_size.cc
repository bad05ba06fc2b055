// Only the C compiler knows the size of the code, so it is estimated from the operations that it will see.
#include "driver/code_size.h"

#include <algorithm>

namespace onnxcc {
namespace {

constexpr int64_t kOperationsPerLoop = 6;
constexpr int64_t kOperationsPerPolynomial = 24;
constexpr int64_t kOperationsPerFunction = 8;

int64_t Operations(const Statements& statements) {
  int64_t count = kOperationsPerFunction;
  ForEachStatement(statements, [&](const Statement& statement) {
    if (statement.kind == Statement::kFor || statement.kind == Statement::kSpan) count += kOperationsPerLoop;
    if (statement.kind == Statement::kRun) count += std::ssize(statement.operands);
    for (const Expr& e : Subexpressions(statement.operands)) {
      if (e.op() < Op::kAdd || e.Is(Op::kLocal) || e.Is(Op::kCast) || e.dtype() == DType::kIndex) continue;
      count += e.op() >= Op::kExp && e.op() <= Op::kAtanh ? kOperationsPerPolynomial : 1;
    }
  });
  return count;
}

}  // namespace

int64_t EstimateCodeBytes(const Program& program, const Target& target) {
  int64_t operations = Operations(program.body);
  for (const Kernel& kernel : program.kernels) operations += Operations(kernel.body);
  return operations * target.costs.code_bytes;
}

}  // namespace onnxcc
