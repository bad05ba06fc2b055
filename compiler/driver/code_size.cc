// Only the C compiler knows the size of the code, so it is estimated from the operations that it will see.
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

}  // namespace

int64_t EstimateCodeBytes(const Program& program, const Target& target) {
  double bytes = CodeBytes(program.body, target.costs);
  for (const Kernel& kernel : program.kernels) bytes += CodeBytes(kernel.body, target.costs);
  return std::llround(bytes);
}

}  // namespace onnxcc
