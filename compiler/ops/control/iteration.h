// The loop that Loop, Scan, SequenceMap and TFLite's WHILE are built on.
#pragma once

#include <functional>
#include <vector>

#include "ops/composite.h"
#include "ops/scope.h"

namespace onnxcc {

// What one trip of a loop gives.
struct Trip {
  Value proceed;     // A bool scalar: whether another trip may start. Undefined means that it may.
  Datums carried;    // The next trip starts from these.
  Datums collected;  // These are kept from every trip.
};

struct Iteration {
  Expr trips;     // The greatest number of trips.
  Value proceed;  // Whether the first trip may start.
  Datums initial;
  std::function<Trip(const Expr& counter, const Datums& carried)> body;
};

// Returns what the last trip carried, and for each collected value the sequence of all trips' values.
//
// A loop whose carried values keep their forms stays a loop. One whose values change is unrolled if it is
// short and its course is known, which keeps all shapes exact. Otherwise what changes gets a capacity.
Trip Iterate(const Iteration& iteration, Scope& scope);

}  // namespace onnxcc
