// Evaluates expressions at a row of points at a time, which spreads the cost of interpreting them. Each
// distinct subexpression owns a row of values, and Run() fills the rows from the leaves up. For `x[i0] * 2`:
//
//   i0           0 1 2 3      set by the caller
//   x[i0]        5 7 1 4
//   2            2 2 2 2      filled once
//   x[i0] * 2   10 14 2 8
#pragma once

#include <absl/container/flat_hash_map.h>

#include <functional>
#include <vector>

#include "ir/evaluate_hooks.h"

namespace onnxcc {

// The value of each run-time size and loop counter.
using SymbolValues = absl::flat_hash_map<Expr, int64_t>;

class RowInterpreter {
 public:
  // Gives the tensor that a kLoad or a kState reads. It must outlive the interpreter.
  using TensorOf = std::function<const Tensor*(const Expr& load)>;

  // Each row has room for `length` points. Undefined roots are ignored.
  RowInterpreter(const Exprs& roots, int64_t length, const SymbolValues& symbols, const TensorOf& tensor_of);

  // Lets the hooks filter the operations, which are those of `node`.
  void Attach(const EvaluationHooks& hooks, const Node& node);
  bool has_filters() const;

  // The values of a subexpression. The caller fills the row of an accumulator.
  Scalar* Row(const Expr& e) { return rows_.at(e); }

  // Puts the first `count` points all at one `position` along the axes from `first_axis` on.
  void PlaceAt(int64_t count, int64_t first_axis, const Ints& position);
  // Puts the points at `count` consecutive elements of a tensor of shape `dims`, from the element `first` on.
  void PlaceInOrder(int64_t first, int64_t count, const Ints& dims);

  // Evaluates all roots at the first `count` points.
  void Run(size_t count);

 private:
  struct Instruction {
    Expr e;
    Scalar* row;
    std::vector<const Scalar*> operands;
    const Tensor* tensor = nullptr;  // Only a load has one.
    RowFilter filter;
  };
  struct AxisRow {
    int64_t number;
    Scalar* row;
  };

  static void Load(const Instruction& load, size_t count);

  std::vector<Scalar> storage_;
  absl::flat_hash_map<Expr, Scalar*> rows_;
  std::vector<AxisRow> axes_;
  std::vector<Instruction> instructions_;
};

}  // namespace onnxcc
