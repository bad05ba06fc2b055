#include "lower/assembler.h"

#include <algorithm>

#include "lower/kernel.h"
#include "support/text.h"

namespace onnxcc {

Assembler::Assembler(const Plan& plan, const Target& target) : target_(target) {
  static_cast<BufferLayout&>(program_) = plan;
}

Expr Assembler::AddressOf(const View& view, DType type, DType unit) const {
  const Expr& pointer = program_.buffers[view.buffer].pointer;
  // A pointer cannot point into a byte, so a kernel adds the offset of narrower elements itself.
  if (pointer.dtype() == type && type == unit) return Address(pointer, Bits(type) < 8 ? 0 : view.offset);
  return Runtime("bytes_at", type, 0, {Address(pointer, 0), view.offset * ByteSize(unit, 1)});
}

Expr Assembler::ScalarAt(const View& view) const {
  return Element(program_.buffers[view.buffer].pointer, view.offset);
}

Expr Assembler::AddTable(const Ints& dims, const Ints& values, const std::string& name) {
  const int64_t largest = std::ranges::max(values);
  DType type = DType::kI64;
  for (const DType narrower : {DType::kI32, DType::kU16, DType::kU8}) {
    if (largest <= RangeOf(narrower).max) type = narrower;
  }
  Tensor table = Tensor::FromInts(type, dims, values);
  const auto same = std::ranges::find(program_.buffers, table, &Buffer::contents);
  if (same != program_.buffers.end()) return same->pointer;
  const Expr pointer = Pointer(Cat("buffer", program_.buffers.size()), type);
  program_.buffers.push_back(
      {Buffer::kWeights, pointer, name, ByteSize(type, table.size()), std::move(table)});
  return pointer;
}

Statement Assembler::Run(const KernelStep& step) {
  LoweredKernel lowered = LowerKernel(step, target_);
  Exprs arguments = lowered.kernel.parameters;
  for (size_t k = 0; k < lowered.operands.size(); ++k)
    arguments[k] = AddressOf(lowered.operands[k].view, arguments[k].dtype(), lowered.operands[k].unit);
  KernelSummary summary = step.summary;
  AddNew(summary.remarks, lowered.remarks);
  return AddStep(Statement::kRun, std::move(lowered.kernel), std::move(summary), std::move(arguments));
}

Statement Assembler::CallOutside(const CallStep& step) {
  Kernel kernel{.outside = step.node->As<CallOp>()->function};
  Exprs arguments;
  const auto pass = [&](const std::string& name, const View& view, DType type) {
    arguments.push_back(AddressOf(view, type, type));
    return kernel.parameters.emplace_back(Pointer(name, type));
  };
  for (size_t k = 0; k < step.inputs.size(); ++k)
    pass(Cat("input", k), step.inputs[k], step.node->inputs[k].dtype());
  for (size_t k = 0; k < step.outputs.size(); ++k)
    kernel.written.push_back(pass(Cat("output", k), step.outputs[k], step.node->types[k].dtype));
  if (step.scratch) kernel.written.push_back(pass("scratch", *step.scratch, DType::kU8));
  return AddStep(Statement::kCall, std::move(kernel), step.summary, std::move(arguments));
}

Statement Assembler::AddStep(Statement::Kind kind, Kernel kernel, KernelSummary summary, Exprs arguments) {
  Exprs key;
  ForEachStatement(kernel.body, [&](const Statement& statement) {
    key.insert(key.end(), statement.operands.begin(), statement.operands.end());
  });
  std::vector<int>& alike = kernels_[key];
  auto same = std::ranges::find_if(alike, [&](int k) { return program_.kernels[k] == kernel; });
  if (same == alike.end()) {
    same = alike.insert(same, static_cast<int>(program_.kernels.size()));
    program_.kernels.push_back(std::move(kernel));
  }
  program_.steps.push_back({std::move(summary), *same});
  return {
      .kind = kind, .operands = std::move(arguments), .number = static_cast<int>(program_.steps.size()) - 1};
}

Program Assembler::Finish(Statements body) && {
  program_.body = std::move(body);
  return std::move(program_);
}

}  // namespace onnxcc
