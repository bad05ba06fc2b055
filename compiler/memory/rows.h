// Depth-first execution in integers: in which order the stages of a chain compute their bands of rows, and
// where the rows that pass between them lie.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace onnxcc {

struct RowRange {
  int64_t first;
  int64_t end;
};

struct RowChain {
  struct Read {
    int tensor;
    std::span<const RowRange> rows;  // For each band of the reader.
  };
  struct Stage {
    int64_t bands;
    int64_t height;  // Rows that each band writes, until they are complete.
    int64_t rows;    // None, unless its result comes row by row.
    bool inner;      // Only the chain reads its rows, so they pass through the workspace.
    int64_t scratch_bytes;
    std::vector<Read> reads;
    bool runs_to_end = false;  // Even if nothing reads its last rows.
  };

  // Stage k writes tensor k, and reads earlier ones or those that come from outside, which are numbered last.
  std::vector<Stage> stages;
  std::vector<int64_t> row_bytes;  // Of each tensor.
  int64_t alignment = 16;

  bool IsInner(int tensor) const { return tensor < std::ssize(stages) && stages[tensor].inner; }
};

// How the rows that pass between the stages share the workspace.
enum class RowPacking : uint8_t {
  kTight,     // The stages make room for each other, which needs the least memory.
  kSeparate,  // Each stage has a region of its own, so that rows are moved less.
};

struct RowOrder {
  std::vector<int> stages;  // Each computes its next band.
  int64_t tight_bytes = 0;
  int64_t separate_bytes = 0;
  int64_t kept_bytes = 0;  // The rows still needed as a stage starts a band, summed: about what is moved.
  std::vector<int64_t> regions;

  int64_t WorkspaceBytes(RowPacking packing) const {
    return packing == RowPacking::kTight ? tight_bytes : separate_bytes;
  }
};

RowOrder OrderRows(const RowChain& chain);

// How far below the tensor `input` the tensor `output` must start, to overwrite only rows that are done with.
int64_t LeadOver(const RowChain& chain, const RowOrder& order, int output, int input);

// One band, and the moves that come before it. Addresses are in the workspace.
struct RowStep {
  struct Move {
    int64_t to;
    int64_t from;
    int64_t bytes;
  };

  int stage;
  int64_t band;
  std::vector<Move> moves;
  int64_t output = 0;
  int64_t scratch = 0;
  std::vector<int64_t> inputs;  // Of the first row of each read.
};

std::vector<RowStep> PlaceRows(const RowChain& chain, const RowOrder& order, RowPacking packing);

}  // namespace onnxcc
