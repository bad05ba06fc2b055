#include "emit/emit.h"
#include "emit/expression.h"
#include "emit/names.h"
#include "emit/outside.h"
#include "emit/replaceable.h"
#include "emit/rows.h"
#include "emit/stamp.h"
#include "emit/state.h"
#include "emit/threads.h"
#include "emit/weights_check.h"
#include "ir/shape.h"
#include "support/text.h"

namespace onnxcc {
namespace {

std::string PortSection(const Unit& unit, bool input, size_t k) {
  const PortPlace& place = (input ? unit.signature.inputs : unit.signature.outputs)[k];
  const Port& port = (input ? unit.model.inputs : unit.model.outputs)[k];
  const Value value = (input ? unit.model.graph.parameters : unit.model.graph.results)[k];
  const std::string macro = Cat("#define ", Capitals(unit.prefix), input ? "_INPUT" : "_OUTPUT", k);
  const Feedback* state = unit.model.StateOf(input, k);
  const Ints bounds = state ? state->Room(value) : Capacities(value.shape());
  std::string_view layout =
      StaticDims(value.shape()) ? "" : "It is dense at its actual shape; the macros give the bounds. ";
  if (state && state->cache)
    layout = "It is a cache, whose elements lie as in the full shape that the macros give. ";
  std::string out =
      "\n" + Comment(Cat(input ? "Input '" : "Output '", port.name, "': ", TypeOf(value), ". ", layout,
                         place.kind == PortPlace::kInState ? "It is a part of the state. " : "", port.note));
  out += Cat(macro, "_RANK ", bounds.size(), "\n");
  for (size_t axis = 0; axis < bounds.size(); ++axis)
    out += Cat(macro, "_DIM", axis, " ", bounds[axis], "\n");
  out += Cat(macro, "_COUNT ", ElementCount(bounds), "\n", macro, "_BYTES ",
             ByteSize(value.dtype(), ElementCount(bounds)), "\n");
  if (port.quantization) {
    const std::string scale = Literal(DType::kF32, FromDouble(port.quantization->scale, DType::kF32));
    out +=
        Cat(macro, "_SCALE ", scale[0] == 'f' ? Cat("((float)", port.quantization->scale, ")") : scale, "\n");
    out += Cat(macro, "_ZERO_POINT (", port.quantization->zero_point, ")\n");
  }
  for (const PortList& list : port.lists) {
    const auto literal = [&](const std::string& item) { return list.is_text ? StringLiteral(item) : item; };
    out += Cat(Comment(list.meaning + " It initialises an array."), macro, "_", list.name, "_COUNT ",
               list.items.size(), "\n", macro, "_", list.name, " { \\\n  ",
               Join(list.items, ", \\\n  ", literal), "}\n");
  }
  if (place.kind == PortPlace::kByRows) return out + DeclareRowReader(unit, k);
  if (place.kind != PortPlace::kInArena) return out;
  const std::string& arena = unit.program.arenas[place.arena].name;
  const std::string type = StorageType(value.dtype());
  if (arena != Arena().name) out += Cat(macro, "_POOL ", place.arena, " /* ", arena, " */\n");
  return Cat(out, macro, "_OFFSET ", place.offset, "\nstatic inline ", type, " *", place.access, "(void *",
             arena, ") {\n  return (", type, " *)(void *)((unsigned char *)", arena, " + ", place.offset,
             ");\n}\n");
}

std::string ArenaSection(const Unit& unit) {
  const std::string caps = Capitals(unit.prefix);
  const int alignment = unit.target.alignment;
  std::string out =
      "\n/* Working memory. It needs no initialising and keeps nothing between calls, so models can share "
      "it. */\n";
  for (const Arena& arena : unit.program.arenas)
    out += Cat("#define ", caps, "_", Capitals(arena.name), "_BYTES ", arena.bytes, "\n");
  out += Cat("#define ", caps, "_ARENA_ALIGN ", alignment, "\n");
  for (const Arena& arena : unit.program.arenas) {
    out += Cat("typedef union\n#if defined(__GNUC__)\n    __attribute__((aligned(", alignment, ")))\n",
               "#elif defined(_MSC_VER)\n    __declspec(align(", alignment, "))\n#endif\n{\n",
               "  unsigned char bytes[", std::max<int64_t>(arena.bytes, 1),
               "];\n  int64_t for_alignment;\n} ", unit.prefix, "_", arena.name, "_t;\n");
  }
  return out;
}

}  // namespace

std::string EmitDeclarations(const Unit& unit) {
  const Signature& signature = unit.signature;
  const std::string caps = Capitals(unit.prefix);
  std::string out = ArenaSection(unit);
  for (size_t k = 0; k < signature.sizes.size(); ++k) {
    const Interval range = unit.model.sizes[k].range();
    out += Cat("\n", Comment(Cat("The run-time size '", unit.model.sizes[k].name(), "'.")), "#define ", caps,
               "_SIZE", k, "_MIN ", range.min, "\n#define ", caps, "_SIZE", k, "_MAX ", range.max, "\n");
  }
  for (size_t k = 0; k < signature.inputs.size(); ++k) out += PortSection(unit, true, k);
  for (size_t k = 0; k < signature.outputs.size(); ++k) out += PortSection(unit, false, k);
  out += "\n";
  for (const auto& [macro, code, meaning] : signature.errors)
    out += Cat("#define ", macro, " ", code, " /* ", meaning, " */\n");
  out += DeclareOutsideFunctions(unit) + DeclareParallelFor(unit);
  out += DeclareWeightsCheck(unit) + DeclareReplaceable(unit) + DeclareState(unit) + DeclareSelfTest(unit);
  out +=
      "\n" + Comment(Cat(unit.io_in_arena
                             ? "The inputs and outputs are in the arena, and a run may overwrite the inputs."
                             : "Inputs, then outputs, in graph order; they must not overlap.",
                         " Returns 0, or a ", caps, "_ERR_ code."));
  return Cat(out, signature.run.HeaderPrototype(), ";\n");
}

std::string EmitHeader(const Unit& unit) {
  const std::string guard = Capitals(unit.prefix) + "_ONNXCC_H";
  const Stamp stamp(unit);
  return Cat(stamp.Opening(""), "#ifndef ", guard, "\n#define ", guard,
             "\n\n#include <stddef.h>\n#include <stdint.h>\n", stamp.DefineMacros(),
             "\n#ifdef __cplusplus\nextern \"C\" {\n#endif\n", EmitDeclarations(unit), stamp.RenameRun(),
             "\n#ifdef __cplusplus\n}\n#endif\n\n#endif\n");
}

}  // namespace onnxcc
