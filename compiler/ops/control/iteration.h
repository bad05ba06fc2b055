// The one loop under Loop, Scan and SequenceMap.
#pragma once

#include <functional>
#include <vector>

#include "ops/composite.h"
#include "ops/scope.h"

namespace onnxcc {

struct Trip {
  Value proceed;  // A bool scalar: whether another trip may start. Undefined means that it may.
  std::vector<Datum> carried;
  std::vector<Datum> collected;
};

struct Iteration {
  Expr trips;     // At most.
  Value proceed;  // Whether the first trip may start.
  std::vector<Datum> initial;
  std::function<Trip(const Expr& counter, const std::vector<Datum>& carried)> body;
};

// The values that the last trip carried, and for each collected value the sequence of all trips' values.
//
// A loop whose carried values keep their forms stays a loop. One whose values change is unrolled if it is
// short and its course is known, which keeps all shapes exact. Otherwise what changes gets a capacity.
Trip Iterate(const Iteration& iteration, Scope& scope);

}  // namespace onnxcc
