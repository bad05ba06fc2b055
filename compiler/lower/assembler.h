// Collects the buffers, kernels and steps of a Program.
#pragma once

#include <absl/container/flat_hash_map.h>

#include "lower/kernel.h"

namespace onnxcc {

bool IsDense(const View& view, const Shape& shape);

class Assembler {
 public:
  explicit Assembler(const Target& target) : target_(target) {}
  Program& program() { return program_; }

  // A dense view of a new buffer for `value`.
  View Allocate(Value value, Buffer::Place place = Buffer::kArena);
  View Weights(Value constant);  // Equal weights share a buffer.
  Expr Scratch(DType type, int64_t elements);
  Expr AddressOf(const View& view) const;
  Expr ScalarAt(const View& view) const;

  // Runs a Compute or an Update. Equal kernels share a function.
  Statements Run(const Node& node, const std::vector<View>& inputs, const View& out);
  // Nothing, if the two are the same place.
  Statements Copy(Value value, const View& from, const View& to);

 private:
  int AddBuffer(Buffer::Place place, DType type, int64_t bytes, std::string name);

  const Target& target_;
  Program program_;
  absl::flat_hash_map<std::pair<DType, std::string_view>, int> weights_;
  absl::flat_hash_map<Exprs, std::vector<int>> kernels_;  // By their expressions.
};

}  // namespace onnxcc
