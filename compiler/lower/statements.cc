#include "lower/statements.h"

#include <utility>

#include "ir/polynomial.h"

namespace onnxcc {

Statement RuntimeCall(const std::string& function, const Exprs& arguments) {
  // Every Expr has a type, although nothing reads this one.
  return {Statement::kDo, {Runtime(function, DType::kBool, 1, arguments)}};
}

Statements ForAll(const Indices& axes, Statements body) {
  for (size_t k = axes.size(); k-- > 0;) body = For(axes[k], std::move(body));
  return body;
}

Expr AtOrigin(const Expr& e, const Indices& axes) { return Substitute(e, axes, Exprs(axes.size(), 0)); }

int64_t ConstantSlope(const Expr& e, const Expr& axis) {
  return Coefficient(e, axis).value_or(0).AsInt().value_or(0);
}

Exprs OperandsOf(const Statements& statements) {
  Exprs operands;
  ForEachStatement(statements, [&](const Statement& statement) {
    operands.insert(operands.end(), statement.operands.begin(), statement.operands.end());
  });
  return operands;
}

bool SetsPointer(const Statement& statement) {
  return (statement.kind == Statement::kDeclare || statement.kind == Statement::kAssign) &&
         IsPointer(statement.operands[0]);
}

bool UpdatesScalar(const Statement& statement) {
  const Expr& target = statement.operands[0];
  return statement.kind == Statement::kAssign && target.Is(Op::kLocal) && target.lanes() == 1;
}

Statements RewriteBasicBlocks(Statements statements, const BlockRewriter& rewrite) {
  Statements out;
  Statements block;
  for (Statement& statement : statements) {
    const bool compound = HasBody(statement);
    if (compound) {
      rewrite(std::exchange(block, {}), out);
      statement.body = RewriteBasicBlocks(std::move(statement.body), rewrite);
      statement.otherwise = RewriteBasicBlocks(std::move(statement.otherwise), rewrite);
    }
    block.push_back(std::move(statement));
    if (compound) rewrite(std::exchange(block, {}), out);
  }
  rewrite(std::move(block), out);
  return out;
}

}  // namespace onnxcc
