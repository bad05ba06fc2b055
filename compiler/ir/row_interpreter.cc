#include "ir/row_interpreter.h"

#include <algorithm>

#include "support/error.h"

namespace onnxcc {

RowInterpreter::RowInterpreter(const Exprs& roots, int64_t length, const SymbolValues& symbols,
                               const TensorOf& tensor_of) {
  const Exprs all = Subexpressions(roots);
  storage_.resize(all.size() * length);
  for (const Expr& e : all) {
    Scalar* row = &storage_[rows_.size() * length];
    rows_[e] = row;
    if (e.Is(Op::kConst)) {
      std::fill_n(row, length, e.payload());
    } else if (e.Is(Op::kSymbol)) {
      ONNXCC_CHECK(symbols.contains(e), e, " has no value");
      std::fill_n(row, length, symbols.at(e));
    } else if (e.Is(Op::kAxis)) {
      axes_.push_back({e.payload(), row});
    } else if (!e.Is(Op::kAccumulator)) {
      Instruction& instruction = instructions_.emplace_back(Instruction{e, row});
      for (const Expr& operand : e.operands()) instruction.operands.push_back(rows_.at(operand));
      if (e.Is(Op::kLoad) || e.Is(Op::kState)) instruction.tensor = tensor_of(e);
    }
  }
}

void RowInterpreter::Attach(const EvaluationHooks& hooks, const Node& node) {
  if (!hooks.filter_for) return;
  for (Instruction& instruction : instructions_) instruction.filter = hooks.filter_for(node, instruction.e);
}

bool RowInterpreter::has_filters() const {
  return std::ranges::any_of(instructions_, [](const Instruction& one) { return one.filter != nullptr; });
}

void RowInterpreter::PlaceAt(int64_t count, int64_t first_axis, const Ints& position) {
  for (const auto& [number, row] : axes_) {
    if (number >= first_axis && number - first_axis < std::ssize(position))
      std::fill_n(row, count, position[number - first_axis]);
  }
}

void RowInterpreter::PlaceInOrder(int64_t first, int64_t count, const Ints& dims) {
  for (const auto& [number, row] : axes_) {
    if (number >= std::ssize(dims)) continue;
    // The position along this axis stays the same for `stride` elements. Counting them saves the divisions.
    int64_t stride = 1;
    for (size_t axis = number + 1; axis < dims.size(); ++axis) stride *= dims[axis];
    int64_t position = first / stride % dims[number];
    for (int64_t k = 0, left = stride - first % stride; k < count; ++k) {
      row[k] = position;
      if (--left > 0) continue;
      left = stride;
      if (++position == dims[number]) position = 0;
    }
  }
}

void RowInterpreter::Run(size_t count) {
  for (const Instruction& instruction : instructions_) {
    const Expr& e = instruction.e;
    if (instruction.tensor) {
      Load(instruction, count);
    } else {
      Apply(e.op(), e.operand(0).dtype(), e.dtype(), instruction.operands, {instruction.row, count});
    }
    if (instruction.filter) instruction.filter(instruction.operands, {instruction.row, count});
  }
}

// The row first takes the flat positions, which Tensor::Gather() then replaces by the elements.
void RowInterpreter::Load(const Instruction& load, size_t count) {
  constexpr Scalar kOutside = -1;
  Scalar* const positions = load.row;
  std::fill_n(positions, count, 0);
  for (size_t axis = 0; const int64_t dim : load.tensor->dims()) {
    const Scalar* indices = load.operands[axis++];
    for (size_t k = 0; k < count; ++k) {
      const bool inside =
          positions[k] != kOutside && static_cast<uint64_t>(indices[k]) < static_cast<uint64_t>(dim);
      positions[k] = inside ? positions[k] * dim + indices[k] : kOutside;
    }
  }
  load.tensor->Gather({positions, count});
}

}  // namespace onnxcc
