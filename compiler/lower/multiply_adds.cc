// On a Cortex-M4 a fused multiply-add takes three cycles, and a product and an addition one each. So each
// `sum += a * b` of floats becomes two calls that the C compiler cannot fuse. A result is not ready for the
// very next instruction, so each addition also waits for the following product:
//
//   acc0 += a * b                t0 = mul(a, b)
//   acc1 += c * b    becomes     t1 = mul(c, b)
//                                acc0 = add(acc0, t0)
//                                acc1 = add(acc1, t1)
#include <utility>

#include "lower/cleanups.h"

namespace onnxcc {
namespace {

bool IsMultiplyAdd(const Statement& statement) {
  const Expr& sum = statement.operands[0];
  const Expr& value = statement.operands.back();
  return UpdatesScalar(statement) && sum.dtype() == DType::kF32 && value.Is(Op::kAdd) &&
         value.operand(0) == sum && value.operand(1).Is(Op::kMul);
}

void SplitInBlock(KernelContext& context, Statements block, Statements& out) {
  Statements delayed_addition;
  for (Statement& statement : block) {
    if (!IsMultiplyAdd(statement)) {
      if (!SetsPointer(statement)) Append(out, std::exchange(delayed_addition, {}));
      out.push_back(std::move(statement));
      continue;
    }
    const Expr& sum = statement.operands[0];
    const Exprs& factors = statement.operands[1].operand(1).operands();
    const Expr product = Local(context.NewName("t"), DType::kF32);
    out.push_back({Statement::kDefine, {product, Runtime("f32_unfused_mul", DType::kF32, 1, factors)}});
    Append(out, std::move(delayed_addition));
    delayed_addition = {
        {Statement::kAssign, {sum, Runtime("f32_unfused_add", DType::kF32, 1, {sum, product})}}};
  }
  Append(out, std::move(delayed_addition));
}

}  // namespace

Statements SplitMultiplyAdds(KernelContext& context, Statements statements) {
  if (!context.target().style.splits_multiply_add) return statements;
  return RewriteBasicBlocks(std::move(statements), [&](Statements block, Statements& out) {
    SplitInBlock(context, std::move(block), out);
  });
}

}  // namespace onnxcc
