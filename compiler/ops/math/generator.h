// The generator behind the random operators. It is counter-based: a random number is a hash of the
// generator's state, of the place where it is drawn and of the position of the element. The state is one u64
// that only changes from call to call, so nothing is threaded through branches and loops. A draw is then an
// ordinary formula, which may be fused, split among threads, or computed again for a gradient with the same
// result.
#pragma once

#include <cstdint>
#include <string_view>

#include "ir/graph.h"

namespace onnxcc {

// Identifies one execution of one ONNX node within a call, so that no two draw the same numbers.
struct DrawSite {
  Value generator;    // The state at the start of the call: a u64 scalar.
  uint64_t path = 0;  // A hash of the names that lead from the main graph to the node.
  Exprs trips;        // The counters of the loops around it, outermost first.

  // The site one level further in. A node is named by its outputs, and a subgraph by its attribute.
  DrawSite Inside(std::string_view name) const;
};

// While it lives, `site` lies in one trip of a further loop.
class TripScope {
 public:
  TripScope(DrawSite& site, const Expr& counter) : site_(site) { site_.trips.push_back(counter); }
  TripScope(const TripScope&) = delete;
  TripScope& operator=(const TripScope&) = delete;
  ~TripScope() { site_.trips.pop_back(); }

 private:
  DrawSite& site_;
};

// Floats that are uniform on [0, 1), in steps of 2^-24.
Value DrawUniform(const DrawSite& site, DType type, const Shape& shape);

// The state with which the next call starts.
Value Advanced(Value generator);

}  // namespace onnxcc
