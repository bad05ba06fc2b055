// An epilogue that masks a result leaves its accumulator unread, which C compilers warn about.
#include <absl/container/flat_hash_set.h>

#include "lower/loops.h"

namespace onnxcc {
namespace {

struct Variables {
  absl::flat_hash_set<Expr> plain;
  absl::flat_hash_set<Expr> arrays;

  bool WrittenBy(const Statement& statement) const {
    if (statement.kind == Statement::kArray) return arrays.contains(statement.operands[0]);
    if (statement.kind > Statement::kAssign) return false;
    const Expr& target = statement.operands[0];
    return target.Is(Op::kElement) ? arrays.contains(target.operand(0)) : plain.contains(target);
  }
};

Variables Unread(const Statements& statements) {
  Variables own;
  Exprs read;
  ForEachStatement(statements, [&](const Statement& statement) {
    const Exprs& operands = statement.operands;
    if (statement.kind == Statement::kDeclare || statement.kind == Statement::kDefine)
      own.plain.insert(operands[0]);
    if (statement.kind == Statement::kArray) own.arrays.insert(operands[0]);
    const bool writes = own.WrittenBy(statement);
    read.insert(read.end(), operands.begin() + (writes ? 1 : 0), operands.end());
    if (writes && operands[0].Is(Op::kElement)) read.push_back(operands[0].operand(1));
  });
  for (const Expr& e : Subexpressions(read)) {
    own.plain.erase(e);
    own.arrays.erase(e);
  }
  return own;
}

}  // namespace

Statements WithoutUnreadVariables(Statements statements) {
  const Variables unread = Unread(statements);
  if (unread.plain.empty() && unread.arrays.empty()) return statements;
  return WithoutUnreadVariables(ForEachRun(std::move(statements), [&](Statements run, Statements& out) {
    std::erase_if(run, [&](const Statement& statement) { return unread.WrittenBy(statement); });
    Append(out, std::move(run));
  }));
}

}  // namespace onnxcc
