// Memory is static, so what a model leaves unbounded gets a capacity. Past it the run stops with kSize.
#pragma once

#include <cstdint>
#include <optional>

namespace onnxcc {

struct Limits {
  static constexpr int64_t kDefaultDimension = 256;

  int64_t sequence = 16;  // --capacity sequence=N: the elements of a sequence.
  int64_t string = 64;    // --capacity string=N: the bytes of an input string.
  int64_t trips = 256;    // --capacity trips=N: the trips of a Loop that stacks a result from each.
  // --capacity dimension=N: the size of a dimension that the data decides, or that grows in a loop. Without
  // the option, a dimension that follows from a few small inputs gets no default: they must be constants.
  std::optional<int64_t> dimension;
  int64_t loop = 0;         // --capacity loop=N: the trips of any Loop without a bound; 0 lets it run.
  bool spares_ram = false;  // There is a budget of RAM, or the goal is to use the least.
  bool operator==(const Limits&) const = default;
};

}  // namespace onnxcc
