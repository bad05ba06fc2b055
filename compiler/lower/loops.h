// The loops of one kernel.
#pragma once

#include "lower/nest.h"
#include "lower/tile_loops.h"

namespace onnxcc {

// A nest without a reduction.
Statements LowerMap(KernelContext& context, Nest nest);

// The same in tiles, if it reads an operand across the order in which it writes. Otherwise nothing.
std::optional<Statements> LowerTransposingMap(KernelContext& context, Nest nest);
// A reduction. `column` and `row` are the axes of the nest that the tiling names, or the constant 0.
Statements LowerReduction(KernelContext& context, Nest nest, Tiling tiling, Expr column, Expr row);

// The same where Tiling::rare is set.
Statements LowerRareReduction(KernelContext& context, Nest nest, const Tiling& tiling, const Expr& column);

Statements WithoutUnreadVariables(Statements statements);

// On targets with short displacements, makes neighbouring accesses share a pointer.
Statements PlaceCursors(KernelContext& context, Statements statements);
// The same address, for which the C compiler keeps a register rather than deriving others from it.
Expr Cursor(const Expr& address);

// On cores that run instructions in order, fixes the order of the loads and the arithmetic.
Statements ScheduleInstructions(KernelContext& context, Statements statements);

// Gives names to the subexpressions that neighbouring statements share, and to very deep ones.
Statements NameTemporaries(KernelContext& context, Statements statements);

}  // namespace onnxcc
