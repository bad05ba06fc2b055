// Small tools for building and rewriting the statements of a kernel.
#pragma once

#include <functional>
#include <string>

#include "ir/program.h"

namespace onnxcc {

// A call of a function of the runtime that returns nothing.
Statement RuntimeCall(const std::string& function, const Exprs& arguments);

// `body` inside a loop for each of `axes`, the first outermost.
Statements ForAll(const Indices& axes, Statements body);

// `e` where all of `axes` are 0.
Expr AtOrigin(const Expr& e, const Indices& axes);

// The step of `e` along `axis` if that is a constant, and otherwise 0.
int64_t ConstantSlope(const Expr& e, const Expr& axis);

// The operands of all statements, nested ones too, in order.
Exprs OperandsOf(const Statements& statements);

// Whether the statement gives a pointer its first value, or a new one.
bool SetsPointer(const Statement& statement);

// Whether it assigns to a scalar variable, as a step of a reduction does.
bool UpdatesScalar(const Statement& statement);

// Rewrites each basic block, which is a run of statements without control flow, in nested bodies too. A loop
// or a branch counts as a block of its own. `rewrite` appends what replaces `block` to `out`.
using BlockRewriter = std::function<void(Statements block, Statements& out)>;
Statements RewriteBasicBlocks(Statements statements, const BlockRewriter& rewrite);

}  // namespace onnxcc
