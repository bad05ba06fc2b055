#include "lower/liveness.h"

#include <algorithm>
#include <climits>

namespace onnxcc {
namespace {

bool IsFloatValue(const Expr& e) { return IsFloat(e.dtype()) && !IsPointer(e); }

}  // namespace

bool FitsRegister(DType type) {
  return IsInteger(type) && Bits(type) >= 8 && RangeOf(DType::kI32).Contains(RangeOf(type));
}

Expr LoadedPlace(const Expr& e) {
  if (e.Is(Op::kRuntime) && e.name().starts_with("load_") && e.operand(0).Is(Op::kAddress))
    return e.operand(0);
  return e.Is(Op::kElement) && FitsRegister(e.dtype()) ? e : Expr();
}

Liveness::Liveness(const Statements& block) {
  for (const Statement& statement : block) {
    starts_.push_back(now_);
    const Expr& first = statement.operands[0];
    const bool sets_local = statement.kind != Statement::kDo && first.Is(Op::kLocal);
    Exprs read;
    if (statement.kind == Statement::kAssign && first.Is(Op::kElement)) Visit(first.operand(0), read);
    if (statement.kind == Statement::kDo) Visit(first, read);
    if (statement.operands.size() > 1) VisitRoot(statement.operands[1], read);
    Step(read);
    // What is set here and not read again is for later code.
    if (sets_local && !IsFloatValue(first))
      ranges_.try_emplace(first, LiveRange{now_, now_}).first->second.last = INT_MAX;
  }
  pressure_.resize(now_);
  for (const auto& [value, range] : ranges_) {
    for (int time = range.first; time < std::min(range.last, now_); ++time) ++pressure_[time];
  }
}

bool Liveness::Hoist(const Load& load, int statement, int registers) {
  const auto first = pressure_.begin() + starts_[statement];
  const auto end = pressure_.begin() + load.time;
  if (std::any_of(first, end, [&](int live) { return live >= registers; })) return false;
  std::for_each(first, end, [](int& live) { ++live; });
  return true;
}

void Liveness::Step(const Exprs& read) {
  ++now_;
  for (const Expr& value : read) ranges_.at(value).last = now_;
}

void Liveness::VisitRoot(const Expr& e, Exprs& read) {
  if (!e.Is(Op::kRuntime) || LoadedPlace(e).defined()) return Visit(e, read);
  for (const Expr& operand : e.operands()) Visit(operand, read);
}

void Liveness::Visit(const Expr& e, Exprs& read) {
  if (e.dtype() == DType::kIndex || e.Is(Op::kGuarded) || (e.Is(Op::kLocal) && IsFloatValue(e))) return;
  const bool is_load = LoadedPlace(e).defined();
  const bool takes_register = e.Is(Op::kLocal) || e.Is(Op::kRuntime) || is_load;
  if (!takes_register) {
    if (!visited_.insert({e, now_}).second) return;
    for (const Expr& operand : e.operands()) Visit(operand, read);
    return;
  }
  read.push_back(e);
  if (ranges_.contains(e)) return;
  Exprs operands;
  for (const Expr& operand : e.operands()) Visit(operand, is_load ? read : operands);
  if (e.Is(Op::kRuntime) && !is_load) Step(operands);
  if (is_load) loads_.push_back({e, static_cast<int>(starts_.size()) - 1, now_});
  // A variable that the block reads before it sets it has been live from the start.
  ranges_[e] = {e.Is(Op::kLocal) ? 0 : now_, now_};
}

}  // namespace onnxcc
