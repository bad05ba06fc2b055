#include "driver/address_space.h"

#include <algorithm>

#include "support/error.h"

namespace onnxcc {
namespace {

// C compilers allow no object of more than PTRDIFF_MAX bytes.
int64_t MostObjectBytes(const Target& target) { return (int64_t{1} << (target.address_bits - 1)) - 1; }
int64_t MostTotalBytes(const Target& target) { return (int64_t{1} << target.address_bits) - 1; }

void CheckFits(std::string_view what, int64_t bytes, int64_t limit, const Target& target) {
  if (bytes <= limit) return;
  Unsupported(what, " would take ", bytes, " bytes, and the ", target.address_bits, "-bit addresses of ",
              target.name, " allow ", limit,
              "\n  make the model smaller, as with --dim or --shape, or choose a ", 2 * target.address_bits,
              "-bit --target");
}

// Checks each port, and returns the bytes of all.
int64_t CheckPorts(std::string_view kind, const std::vector<Port>& ports, const Values& values,
                   const Target& target) {
  int64_t total = 0;
  for (size_t k = 0; k < ports.size(); ++k) {
    CheckFits(Cat(kind, " '", ports[k].name, "'"), CapacityBytes(values[k]), MostObjectBytes(target), target);
    total += CapacityBytes(values[k]);
  }
  return total;
}

int64_t NarrowedWeightBytes(const Graph& graph, const Precision& precision) {
  int64_t total = 0;
  for (const auto& node : graph.nodes) {
    const auto* constant = node->As<ConstantOp>();
    if (!constant) continue;
    const DType type = constant->tensor.dtype();
    total += ByteSize(type == DType::kF32 ? precision.weights : type, constant->tensor.size());
  }
  return total;
}

}  // namespace

void CheckAddressSpace(const Model& model, const Precision& precision, const Target& target) {
  if (target.address_bits > 32) return;
  const int64_t inputs = CheckPorts("input", model.inputs, model.graph.parameters, target);
  const int64_t outputs = CheckPorts("output", model.outputs, model.graph.results, target);
  // Outputs may share the memory of inputs, as state and in the arena.
  const int64_t least = std::max(inputs, outputs) + NarrowedWeightBytes(model.graph, precision);
  CheckFits("the weights, inputs and outputs", least, MostTotalBytes(target), target);
}

void CheckAddressSpace(const Program& program, const Target& target) {
  if (target.address_bits > 32) return;
  int64_t total = program.arena_bytes;
  for (const Buffer& buffer : program.buffers) {
    CheckFits(Cat("tensor '", buffer.name, "'"), buffer.bytes, MostObjectBytes(target), target);
    if (buffer.place != Buffer::kArena) total += buffer.bytes;
  }
  for (const Arena& arena : program.arenas)
    CheckFits("the " + arena.name, arena.bytes, MostObjectBytes(target), target);
  CheckFits("the weights, inputs, outputs and arena", total, MostTotalBytes(target), target);
}

}  // namespace onnxcc
