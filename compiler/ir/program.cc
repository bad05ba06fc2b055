#include "ir/program.h"

#include <algorithm>

#include "ir/expr_node.h"

namespace onnxcc {

Expr Local(const std::string& name, DType type, int lanes, Interval range) {
  return Intern({.op = Op::kLocal, .dtype = type, .name = name, .lanes = lanes, .range = range});
}

Expr Pointer(const std::string& name, DType type, int64_t readable, Interval range) {
  return Intern(
      {.op = Op::kLocal, .dtype = type, .payload = readable, .name = name, .lanes = 0, .range = range});
}

Expr Element(const Expr& pointer, const Expr& offset) {
  return Intern(Op::kElement, pointer.dtype(), {pointer, offset});
}

Expr Address(const Expr& pointer, const Expr& offset) {
  return Intern({.op = Op::kAddress, .dtype = pointer.dtype(), .operands = {pointer, offset}, .lanes = 0});
}

Expr Guarded(const Expr& condition, const Expr& a, const Expr& b) {
  if (condition.AsInt()) return Proven(condition) ? a : b;
  return Intern({.op = Op::kGuarded, .dtype = a.dtype(), .operands = {condition, a, b}, .lanes = a.lanes()});
}

Expr Runtime(const std::string& function, DType type, int lanes, const Exprs& arguments) {
  return Intern({.op = Op::kRuntime, .dtype = type, .operands = arguments, .name = function, .lanes = lanes});
}

Statements For(const Expr& axis, Statements body) {
  if (axis.Is(Op::kConst) || body.empty()) return body;
  if (axis.operand(0).range().max <= 0) return {};
  Statements loop;
  loop.push_back({Statement::kFor, {axis, axis.operand(0)}, std::move(body)});
  return loop;
}

Statements Span(const Expr& axis, const Expr& first, const Expr& end, Statements body) {
  if (body.empty() || Proven(end <= first)) return {};
  if (axis.Is(Op::kConst)) return When(first < end, std::move(body));
  if (first == 0 && end == axis.operand(0)) return For(axis, std::move(body));
  Statements loop;
  loop.push_back({Statement::kSpan, {axis, first, end}, std::move(body)});
  return loop;
}

Statements When(const Expr& condition, Statements body, Statements otherwise) {
  if (condition.AsInt()) return Proven(condition) ? std::move(body) : std::move(otherwise);
  Statements branch;
  if (!body.empty() || !otherwise.empty())
    branch.push_back({Statement::kIf, {condition}, std::move(body), std::move(otherwise)});
  return branch;
}

void Append(Statements& to, Statements more) { std::ranges::move(more, std::back_inserter(to)); }

void ForEachStatement(const Statements& statements, const std::function<void(const Statement&)>& visit) {
  for (const Statement& statement : statements) {
    visit(statement);
    ForEachStatement(statement.body, visit);
    ForEachStatement(statement.otherwise, visit);
  }
}

bool IsScratch(const Kernel& kernel, const Expr& parameter) {
  return parameter.payload() > 0 && std::ranges::count(kernel.written, parameter) > 0;
}

int64_t ScratchStride(const Expr& scratch) {
  return ScratchStrideBytes(ByteSize(scratch.dtype(), scratch.payload())) / ByteSize(scratch.dtype(), 1);
}

bool UsesDoubles(const Program& program) {
  Exprs roots;
  const auto add = [&](const Statement& statement) {
    roots.insert(roots.end(), statement.operands.begin(), statement.operands.end());
  };
  ForEachStatement(program.body, add);
  for (const Kernel& kernel : program.kernels) ForEachStatement(kernel.body, add);
  return std::ranges::any_of(Subexpressions(roots), [](const Expr& e) {
    if (e.dtype() == DType::kF64) return true;
    if (e.Is(Op::kQuantize) && Bits(e.dtype()) >= 32) return true;
    const bool converts = e.Is(Op::kCast) || e.Is(Op::kQuantize);
    if (!converts || !IsFloat(e.dtype()) || Bits(e.dtype()) >= 32) return false;
    return !IsHalf(e.dtype()) || e.operand(0).dtype() != DType::kF32;
  });
}

}  // namespace onnxcc
