// The memory of a compiled model. The planner lays it out, and the Program keeps it as it is.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "ir/expr.h"
#include "ir/tensor.h"

namespace onnxcc {

inline constexpr int64_t kCacheLineBytes = 64;

struct Buffer {
  enum Place : uint8_t { kArena, kCaller, kWeights };

  // The buffer may share bytes with `buffer` in the step that ends that one, if it starts `lead` bytes lower.
  struct Overlap {
    int buffer;
    int64_t lead;
  };

  Place place;
  Expr pointer;
  std::string name;  // Any text.
  int64_t bytes = 0;
  Tensor contents;  // Only a buffer of weights has any.

  // Where it lies in an arena, and the first and last kernel that need it, counted in the order of the code.
  int arena = 0;
  int64_t offset = 0;
  int first_step = 0;
  int last_step = 0;
  std::optional<Overlap> overlap;
};

// Working memory that the caller passes. There is one for each of the user's pools, or else just one.
struct Arena {
  std::string name = "arena";  // Of its parameter.
  int64_t bytes = 0;
};

struct BufferLayout {
  std::vector<Buffer> buffers;
  // The buffers of the model's ports. A state's input and output have the same one.
  std::vector<int> inputs;
  std::vector<int> outputs;
  std::vector<Arena> arenas;
  int64_t overflow = 0;     // The bytes by which the pools are too small.
  int64_t arena_bytes = 0;  // Of all arenas together.
  int64_t arena_lower_bound = 0;
  std::vector<int> peak_buffers;  // Those that are live when the arena is fullest.
};

inline int64_t WeightBytes(const BufferLayout& layout) {
  int64_t bytes = 0;
  for (const Buffer& buffer : layout.buffers) bytes += buffer.place == Buffer::kWeights ? buffer.bytes : 0;
  return bytes;
}

// The bytes of the arenas that are live while each kernel runs, counted in the order of the code.
class LiveBytes {
 public:
  // Each buffer counts as a multiple of `alignment`.
  explicit LiveBytes(const BufferLayout& layout, int64_t alignment = 1);
  int64_t At(size_t step) const { return step < bytes_.size() ? bytes_[step] : 0; }

 private:
  std::vector<int64_t> bytes_;
};

// The bytes from one thread's scratch to the next one's. They share no cache line.
inline int64_t ScratchStrideBytes(int64_t bytes) {
  return (bytes + kCacheLineBytes - 1) / kCacheLineBytes * kCacheLineBytes + kCacheLineBytes;
}

}  // namespace onnxcc
