#include "lower/assembler.h"

#include <algorithm>

#include "analysis/fixed.h"
#include "analysis/formula.h"
#include "analysis/storage.h"
#include "analysis/tiling.h"
#include "support/text.h"

namespace onnxcc {
namespace {

std::string NameOf(Value value) {
  const Origins& origins = value.node->origins;
  if (origins.empty()) return "tensor";
  return origins.back().name.empty() ? origins.back().type : origins.back().name;
}

std::string ShapesOf(const Node& node) {
  const auto show = [](Value value) { return Cat(TypeOf(value)); };
  Values data = node.inputs;
  std::erase_if(data, IsFixed);
  return Cat(Join(data, ", ", show), data.empty() ? "" : " -> ", Join(node.values(), ", ", show));
}

// A kernel that only has the pointers of the real one.
LoweredKernel Sketch(const Node& node) {
  LoweredKernel sketch{{.body = {{Statement::kFail}}}};
  const auto take = [&](DType type, int64_t elements, int role) {
    sketch.kernel.parameters.push_back(Pointer("sketch", type, elements));
    sketch.pointers.push_back(role);
    if (role < 0) sketch.kernel.written.push_back(sketch.kernel.parameters.back());
  };
  take(node.value().dtype(), 0, LoweredKernel::kOutput);
  for (int k = node.As<UpdateOp>() && !ReadsInitial(node); k < std::ssize(node.inputs); ++k)
    take(node.inputs[k].dtype(), 0, k);
  if (PanelBytes(node) > 0) take(DType::kU8, PanelBytes(node), LoweredKernel::kScratch);
  return sketch;
}

}  // namespace

Assembler::Assembler(const Target& target, Economy economy, int64_t compact_below, bool sketch)
    : target_(target), economy_(economy), compact_below_(compact_below), sketch_(sketch) {}

bool IsDense(const View& view, const Shape& shape) {
  const Exprs dense = Strides(shape);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 1 && view.strides[axis] != dense[axis]) return false;
  }
  return true;
}

int Assembler::AddBuffer(Buffer::Place place, DType type, int64_t bytes, std::string name) {
  const int number = static_cast<int>(program_.buffers.size());
  program_.buffers.push_back({place, Pointer(Cat("buffer", number), type), std::move(name), bytes});
  return number;
}

View Assembler::Allocate(Value value, Buffer::Place place) {
  return {AddBuffer(place, value.dtype(), CapacityBytes(value), NameOf(value)), 0, Strides(value.shape())};
}

View Assembler::Weights(Value constant) {
  const Tensor& tensor = *ConstantOf(constant);
  const auto [found, added] = weights_.try_emplace({tensor.dtype(), tensor.bytes()});
  if (added) {
    found->second = Allocate(constant, Buffer::kWeights).buffer;
    program_.buffers.back().contents = tensor;
  }
  return {found->second, 0, Strides(constant.shape())};
}

Expr Assembler::Scratch(DType type, int64_t elements) {
  return AddressOf({AddBuffer(Buffer::kArena, type, ByteSize(type, elements), "scratch")});
}

View Assembler::Workspace(const Node& first, const Node& last, int64_t bytes) {
  const std::string name = Cat("rows from ", NameOf(first.value()), " to ", NameOf(last.value()));
  return {AddBuffer(Buffer::kArena, DType::kI64, bytes, name)};  // The type that needs the most alignment.
}

Expr Assembler::RowSymbol(int64_t number, int64_t most) {
  if (most == 0) return 0;
  return row_symbols_.try_emplace({number, most}, Symbol("row", {0, most})).first->second;
}

Expr Assembler::AddressOf(const View& view) const {
  const Expr& pointer = program_.buffers[view.buffer].pointer;
  return Address(pointer, Bits(pointer.dtype()) < 8 ? 0 : view.offset);
}
Expr Assembler::ScalarAt(const View& view) const {
  return Element(program_.buffers[view.buffer].pointer, view.offset);
}

Statements Assembler::Run(const Node& node, const std::vector<View>& inputs, const View& out) {
  if (CapacityBytes(node.value()) == 0) return {};
  LoweredKernel lowered = Prepare(node, inputs, out);
  if (lowered.kernel.body.empty()) return {};
  Exprs arguments = lowered.kernel.parameters;
  for (size_t k = 0; k < lowered.pointers.size(); ++k) {
    const int role = lowered.pointers[k];
    arguments[k] = role == LoweredKernel::kScratch
                       ? Scratch(arguments[k].dtype(), arguments[k].payload())
                       : AddressOf(role == LoweredKernel::kOutput ? out : inputs[role]);
  }
  return Call(node, std::move(lowered), arguments);
}

LoweredKernel Assembler::Prepare(const Node& node, const std::vector<View>& inputs, const View& out,
                                 int64_t calls) {
  if (sketch_) return Sketch(node);
  return LowerKernel(node, inputs, out, target_, economy_.compact || MacsOf(node) * calls < compact_below_);
}

int Assembler::NumberOf(Kernel kernel) {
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
  return *same;
}

Statements Assembler::Call(const Node& node, LoweredKernel lowered, const Exprs& arguments) {
  const auto* compute = node.As<ComputeOp>();
  program_.steps.push_back({NumberOf(std::move(lowered.kernel)), node.origins, ShapesOf(node),
                            compute && compute->tiling ? Describe(*compute->tiling) : "", MacsOf(node), 1,
                            compute == nullptr});
  return {{.kind = Statement::kRun,
           .operands = arguments,
           .number = static_cast<int>(program_.steps.size()) - 1}};
}

Statement Assembler::CallOutside(const Node& node, const std::vector<View>& inputs,
                                 const std::vector<View>& outputs) {
  const CallOp& op = *node.As<CallOp>();
  Kernel kernel{.outside = op.function};
  Exprs arguments;
  const auto pass = [&](const std::string& name, const Expr& address, bool written) {
    kernel.parameters.push_back(Pointer(name, address.dtype()));
    if (written) kernel.written.push_back(kernel.parameters.back());
    arguments.push_back(address);
  };
  for (size_t k = 0; k < inputs.size(); ++k) pass(Cat("input", k), AddressOf(inputs[k]), false);
  for (size_t k = 0; k < outputs.size(); ++k) pass(Cat("output", k), AddressOf(outputs[k]), true);
  if (op.scratch_bytes > 0) pass("scratch", Scratch(DType::kU8, op.scratch_bytes), true);
  program_.steps.push_back({NumberOf(std::move(kernel)), node.origins, ShapesOf(node)});
  return {
      .kind = Statement::kCall, .operands = arguments, .number = static_cast<int>(program_.steps.size()) - 1};
}

Statements Assembler::Copy(Value value, const View& from, const View& to) {
  const bool both_dense = IsDense(from, value.shape()) && IsDense(to, value.shape());
  if (from.buffer == to.buffer && from.offset == to.offset && (both_dense || from.strides == to.strides))
    return {};
  const GraphBuilder builder;
  const OriginScope origins({{"Copy", NameOf(value)}});
  const Node& copy = *Compute(value.shape(), [&](const Indices& i) { return value(i); }).node;
  return Run(copy, std::vector(copy.inputs.size(), from), to);
}

}  // namespace onnxcc
