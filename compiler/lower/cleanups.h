// The passes over the finished loops of a kernel, in the order in which they run. None changes what it
// computes.
#pragma once

#include "lower/nest.h"

namespace onnxcc {

// Drops the variables and stack arrays that nothing reads, with the statements that write them.
Statements RemoveDeadStores(Statements statements);

// On targets with short displacements, makes neighbouring accesses share a pointer.
Statements PlaceCursors(KernelContext& context, Statements statements);
// The same address, for which the C compiler keeps a register rather than deriving others from it.
Expr Cursor(const Expr& address);

// On cores that run instructions in order, moves integer loads to where they cost least, and pins them there.
Statements OrderLoads(KernelContext& context, Statements statements);

// On cores whose fused multiply-add is slow, keeps the C compiler from using it.
Statements SplitMultiplyAdds(KernelContext& context, Statements statements);

// Gives names to the subexpressions that neighbouring statements share, and to very deep ones.
Statements NameTemporaries(KernelContext& context, Statements statements);

}  // namespace onnxcc
