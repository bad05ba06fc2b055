#include "ir/buffers.h"

#include <algorithm>
#include <numeric>

#include "support/math.h"

namespace onnxcc {

LiveBytes::LiveBytes(const BufferLayout& layout, int64_t alignment) {
  for (const Buffer& buffer : layout.buffers) {
    if (buffer.place != Buffer::kArena) continue;
    bytes_.resize(std::max<size_t>(bytes_.size(), buffer.last_step + 2));
    bytes_[buffer.first_step] += RoundUp(buffer.bytes, alignment);
    bytes_[buffer.last_step + 1] -= RoundUp(buffer.bytes, alignment);
  }
  std::partial_sum(bytes_.begin(), bytes_.end(), bytes_.begin());
}

}  // namespace onnxcc
