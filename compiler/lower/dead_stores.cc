// An epilogue that masks a result leaves its accumulator unread, which C compilers warn about. Removing
// one variable may leave others unread, so this repeats until all are read.
#include <absl/container/flat_hash_set.h>

#include "lower/cleanups.h"

namespace onnxcc {
namespace {

struct Variables {
  absl::flat_hash_set<Expr> scalars;
  absl::flat_hash_set<Expr> arrays;

  bool WrittenBy(const Statement& statement) const {
    if (statement.kind == Statement::kArray) return arrays.contains(statement.operands[0]);
    if (statement.kind > Statement::kAssign) return false;
    const Expr& target = statement.operands[0];
    return target.Is(Op::kElement) ? arrays.contains(target.operand(0)) : scalars.contains(target);
  }
};

Variables Unread(const Statements& statements) {
  Variables own;
  Exprs read;
  ForEachStatement(statements, [&](const Statement& statement) {
    const Exprs& operands = statement.operands;
    if (statement.kind == Statement::kDeclare || statement.kind == Statement::kDefine)
      own.scalars.insert(operands[0]);
    if (statement.kind == Statement::kArray) own.arrays.insert(operands[0]);
    const bool writes = own.WrittenBy(statement);
    read.insert(read.end(), operands.begin() + (writes ? 1 : 0), operands.end());
    if (writes && operands[0].Is(Op::kElement)) read.push_back(operands[0].operand(1));
  });
  for (const Expr& e : Subexpressions(read)) {
    own.scalars.erase(e);
    own.arrays.erase(e);
  }
  return own;
}

}  // namespace

Statements RemoveDeadStores(Statements statements) {
  const Variables unread = Unread(statements);
  if (unread.scalars.empty() && unread.arrays.empty()) return statements;
  return RemoveDeadStores(RewriteBasicBlocks(std::move(statements), [&](Statements block, Statements& out) {
    std::erase_if(block, [&](const Statement& statement) { return unread.WrittenBy(statement); });
    Append(out, std::move(block));
  }));
}

}  // namespace onnxcc
