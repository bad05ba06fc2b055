// Updates and loops overwrite what their backward pass needs, so they run again and keep a record.
#pragma once

#include "ir/graph.h"

namespace onnxcc {

// For each of `reads`, the State expressions of the value of `update`, what it gives at each point of the
// domain when the update starts from `initial`.
Values RecordReads(const UpdateOp& update, Value initial, const Exprs& reads);

// The adjoints of the tensor that an Update starts from, and of the value that it writes at each point.
struct UndoneWrites {
  Value initial;
  Value written;
};
// `slopes` are the derivatives of the value by `reads`, as formulas over the domain.
UndoneWrites UndoWrites(const UpdateOp& update, const Exprs& reads, const Exprs& slopes, Value adjoint);

// The body of `loop`, appended to the current graph for one value of its counter.
Values RunTrip(const LoopOp& loop, const Expr& trip, const Values& arguments);

struct RecordedTrips {
  Expr count;
  Values tapes;  // Each carried tensor as it is before each trip, stacked along a new first axis.
};
RecordedTrips RecordTrips(const LoopOp& loop, const Values& inputs);

}  // namespace onnxcc
