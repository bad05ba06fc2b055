// Memory is static, so what a model leaves unbounded gets a capacity. Past it the run stops with kSize.
#pragma once

#include <cstdint>

namespace onnxcc {

struct Limits {
  int64_t sequence = 16;    // --capacity sequence=N: the elements of a sequence.
  int64_t string = 64;      // --capacity string=N: the bytes of an input string.
  int64_t trips = 256;      // --capacity trips=N: the trips of a Loop that stacks a result from each.
  int64_t dimension = 256;  // --capacity dimension=N: a dimension that the data decides and nothing bounds.
  bool operator==(const Limits&) const = default;
};

}  // namespace onnxcc
