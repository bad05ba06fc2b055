// Which bytes of the arena are taken at which times.
#pragma once

#include <cstdint>
#include <vector>

namespace onnxcc {

// Disjoint ranges of bytes. Ranges that touch are merged, so a dense packing stays a short list.
class ByteRanges {
 public:
  void Add(int64_t begin, int64_t end);
  void Clear() { ranges_.clear(); }
  bool empty() const { return ranges_.empty(); }
  // The least offset from `offset` on that has `bytes` free bytes.
  int64_t NextFit(int64_t offset, int64_t bytes) const;

 private:
  struct Range {
    int64_t begin;
    int64_t end;
  };
  std::vector<Range> ranges_;
};

// A segment tree over time, so that a query meets a logarithmic number of lists however many blocks are live.
class Occupancy {
 public:
  explicit Occupancy(int times);

  void Clear();
  // Both ends of a period are included.
  void Add(int first, int last, int64_t begin, int64_t end);
  // Lists that together hold the bytes taken at some time of the period.
  void Collect(int first, int last, std::vector<const ByteRanges*>& lists) const;

 private:
  // Calls `inside` on the nodes that tile the period, and `around` on those above them.
  template <typename Inside, typename Around>
  void Walk(int first, int last, Inside inside, Around around) const;

  int leaves_;
  // Each node of the tree stands for a stretch of time, and a block's period is tiled by a few nodes.
  std::vector<ByteRanges> throughout_;  // The bytes of the blocks for which this node is such a tile.
  std::vector<ByteRanges> sometime_;    // The union of `throughout_` over this node and all below it.
};

}  // namespace onnxcc
