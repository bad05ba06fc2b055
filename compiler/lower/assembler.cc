#include "lower/assembler.h"

#include <algorithm>

#include "lower/kernel.h"
#include "lower/statements.h"
#include "support/error.h"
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

Exprs Assembler::ArgumentsOf(const LoweredKernel& lowered) const {
  Exprs arguments = lowered.kernel.parameters;
  for (size_t k = 0; k < lowered.operands.size(); ++k)
    arguments[k] = AddressOf(lowered.operands[k].view, arguments[k].dtype(), lowered.operands[k].unit);
  return arguments;
}

// An image that arrives by rows is not copied from an input: the caller's function writes them.
Statement Assembler::ReadRows(const KernelStep& step) {
  const DType type = step.node->value().dtype();
  const Expr rows = Pointer("rows", type);
  const Kernel kernel{
      .parameters = {Local("first_row", DType::kIndex), Local("row_count", DType::kIndex), rows},
      .written = {rows},
      .row_reader = std::ranges::find(program_.inputs, step.inputs[0].buffer) - program_.inputs.begin()};
  const AxisRange& band = step.region.at(0);
  return AddStep(Statement::kCall, kernel, step.summary,
                 {band.start, band.count, AddressOf(step.output, type, type)});
}

Statement Assembler::CallKernel(const KernelStep& step) {
  if (RowsPerRead(*step.node) > 0) return ReadRows(step);
  std::vector<LoweredKernel> variants = {LowerKernel(step, ScheduledTarget(target_))};
  for (size_t k = 1; k < target_.variants.size(); ++k) {
    KernelStep own = step;
    if (step.tiling) own.tiling = step.variant_tilings[k - 1];
    variants.push_back(LowerKernel(own, target_.variants[k]));
  }
  for (size_t k = 0; target_.separate_flash && k < variants[0].operands.size(); ++k) {
    if (program_.buffers[variants[0].operands[k].view.buffer].place == Buffer::kWeights)
      variants[0].kernel.in_flash.push_back(variants[0].kernel.parameters[k]);
  }
  KernelSummary summary = step.summary;
  AddNew(summary.remarks, variants[0].remarks);
  const LoweredKernel& last = variants.back();
  Statement run = AddStep(Statement::kRun, last.kernel, std::move(summary), ArgumentsOf(last));
  // Scalar loops gain from the extensions too, but a few scalar statements are built only once.
  const auto is_last = [&](const LoweredKernel& own) { return own.kernel == last.kernel; };
  if (std::ranges::none_of(last.kernel.body, HasBody) && std::ranges::all_of(variants, is_last)) return run;
  for (size_t k = 0; k + 1 < variants.size(); ++k) {
    variants[k].kernel.variant = k;
    const int kernel = AddKernel(variants[k].kernel);
    program_.steps.back().faster_kernels.push_back(kernel);
    run.body.push_back(
        {.kind = Statement::kRunFaster, .operands = ArgumentsOf(variants[k]), .number = kernel});
  }
  return run;
}

Statement Assembler::CallOutside(const CallStep& step) {
  Kernel kernel{.outside = step.node->As<CallOp>()->function};
  Exprs arguments;
  const auto pass = [&](const std::string& name, const View& view, DType type) {
    if (target_.separate_flash && program_.buffers[view.buffer].place == Buffer::kWeights)
      Unsupported(LayerName(*step.node), ": outside code cannot read constants from the flash of ",
                  target_.name);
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

int Assembler::AddKernel(Kernel kernel) {
  std::vector<int>& alike = kernels_[OperandsOf(kernel.body)];
  auto same = std::ranges::find_if(alike, [&](int k) { return program_.kernels[k] == kernel; });
  if (same == alike.end()) {
    same = alike.insert(same, static_cast<int>(program_.kernels.size()));
    program_.kernels.push_back(std::move(kernel));
  }
  return *same;
}

Statement Assembler::AddStep(Statement::Kind kind, Kernel kernel, KernelSummary summary, Exprs arguments) {
  program_.steps.push_back({std::move(summary), AddKernel(std::move(kernel))});
  return {
      .kind = kind, .operands = std::move(arguments), .number = static_cast<int>(program_.steps.size()) - 1};
}

Program Assembler::Finish(Statements body) && {
  program_.body = std::move(body);
  return std::move(program_);
}

}  // namespace onnxcc
