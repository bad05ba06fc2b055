// Collects the buffers, kernels and steps of a Program.
#pragma once

#include <absl/container/flat_hash_map.h>

#include "analysis/tiling.h"
#include "lower/kernel.h"

namespace onnxcc {

bool IsDense(const View& view, const Shape& shape);

class Assembler {
 public:
  // See LowerOptions.
  Assembler(const Target& target, Economy economy, int64_t compact_below, bool sketch);
  bool sketches() const { return sketch_; }
  Program& program() { return program_; }
  const Target& target() const { return target_; }
  Economy economy() const { return economy_; }

  // A dense view of a new buffer for `value`.
  View Allocate(Value value, Buffer::Place place = Buffer::kArena);
  View Weights(Value constant);  // Equal weights share a buffer.
  Expr Scratch(DType type, int64_t elements);
  View Workspace(const Node& first, const Node& last, int64_t bytes);  // Of a chain.
  // A parameter of a band's kernel, in [0, most]. Equal ones are shared, so that equal kernels are.
  Expr RowSymbol(int64_t number, int64_t most);
  Expr AddressOf(const View& view) const;
  Expr ScalarAt(const View& view) const;

  // Runs a Compute or an Update. Equal kernels share a function.
  Statements Run(const Node& node, const std::vector<View>& inputs, const View& out);
  // Its two halves, for callers with arguments of their own.
  LoweredKernel Prepare(const Node& node, const std::vector<View>& inputs, const View& out,
                        int64_t calls = 1);
  Statements Call(const Node& node, LoweredKernel lowered, const Exprs& arguments);
  // Runs a Call, on dense tensors.
  Statement CallOutside(const Node& node, const std::vector<View>& inputs, const std::vector<View>& outputs);
  // Nothing, if the two are the same place.
  Statements Copy(Value value, const View& from, const View& to);

 private:
  int NumberOf(Kernel kernel);  // Adds it to the program, unless an equal one is there.

  int AddBuffer(Buffer::Place place, DType type, int64_t bytes, std::string name);

  const Target& target_;
  Economy economy_;
  int64_t compact_below_;
  bool sketch_;
  Program program_;
  absl::flat_hash_map<std::pair<DType, std::string_view>, int> weights_;
  absl::flat_hash_map<Exprs, std::vector<int>> kernels_;  // By their expressions.
  absl::flat_hash_map<std::pair<int64_t, int64_t>, Expr> row_symbols_;
};

}  // namespace onnxcc
