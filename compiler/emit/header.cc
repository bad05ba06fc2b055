// NAME.h: the arenas, the ports, the error codes, what each optional feature declares, and NAME_run.
#include <absl/strings/str_replace.h>
#include <absl/strings/substitute.h>

#include "emit/emit.h"
#include "emit/expression.h"
#include "emit/names.h"
#include "emit/outside.h"
#include "emit/ports.h"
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

constexpr const char* kHeaderTemplate = R"(${opening}#ifndef ${NAME}_ONNXCC_H
#define ${NAME}_ONNXCC_H

#include <stddef.h>
#include <stdint.h>
${stamp}
#ifdef __cplusplus
extern "C" {
#endif
${declarations}
#ifdef __cplusplus
}
#endif

#endif
)";

constexpr const char* kArenaComment = R"(
/* Working memory. It needs no initialising and keeps nothing between calls, so models can share it. */
)";

constexpr const char* kArenaType = R"(typedef union
#if defined(__GNUC__)
    __attribute__((aligned(${alignment})))
#elif defined(_MSC_VER)
    __declspec(align(${alignment}))
#endif
{
  unsigned char bytes[${bytes}];
  int64_t for_alignment;
} ${name}_${arena}_t;
)";

constexpr const char* kPortAccessor = R"(static inline ${type} *${function}(void *${arena}) {
  return (${type} *)(void *)((unsigned char *)${arena} + ${offset});
}
)";

std::string DeclareArenas(const Unit& unit) {
  const int alignment = unit.target.alignment;
  std::string out = kArenaComment;
  for (const Arena& arena : unit.program.arenas)
    out += DefineMacro(unit.MacroPrefix(), Capitals(arena.name) + "_BYTES", arena.bytes);
  out += DefineMacro(unit.MacroPrefix(), "ARENA_ALIGN", alignment);
  for (const Arena& arena : unit.program.arenas) {
    // C has no empty arrays.
    const int64_t bytes = std::max<int64_t>(arena.bytes, 1);
    out += absl::StrReplaceAll(kArenaType, {{"${alignment}", Cat(alignment)},
                                            {"${bytes}", Cat(bytes)},
                                            {"${name}", unit.prefix},
                                            {"${arena}", arena.name}});
  }
  return out;
}

std::string DeclareSizes(const Unit& unit) {
  std::string out;
  for (size_t k = 0; k < unit.model.sizes.size(); ++k) {
    const Expr& size = unit.model.sizes[k];
    const std::string stem = Cat(unit.MacroPrefix(), "_SIZE", k);
    out += "\n" + Comment(Cat("The run-time size '", size.name(), "'."));
    out += DefineMacro(stem, "MIN", size.range().min) + DefineMacro(stem, "MAX", size.range().max);
  }
  return out;
}

std::string DescribePort(const ModelPort& port) {
  std::string text =
      Cat(port.is_input ? "Input '" : "Output '", port.info->name, "': ", TypeOf(port.value), ". ");
  if (port.IsCache()) {
    text += "It is a cache, whose elements lie as in the full shape that the macros give. ";
  } else if (!StaticDims(port.value.shape())) {
    text += "It is dense at its actual shape; the macros give the bounds. ";
  }
  if (port.state) text += "It is a part of the state. ";
  return text + port.info->note;
}

std::string ShapeMacros(const std::string& stem, const ModelPort& port) {
  const Ints dims = port.Room();
  std::string out = DefineMacro(stem, "RANK", dims.size());
  for (size_t axis = 0; axis < dims.size(); ++axis) out += DefineMacro(stem, Cat("DIM", axis), dims[axis]);
  return out + DefineMacro(stem, "COUNT", ElementCount(dims)) + DefineMacro(stem, "BYTES", port.RoomBytes());
}

std::string QuantizationMacros(const std::string& stem, const Quantization& quantization) {
  const Scalar bits = FromDouble(quantization.scale, DType::kF32);
  // The header cannot call the runtime function that spells a subnormal float by its bits.
  const std::string scale = HasDecimalLiteral(DType::kF32, bits) ? Literal(DType::kF32, bits)
                                                                 : Cat("((float)", quantization.scale, ")");
  return DefineMacro(stem, "SCALE", scale) +
         DefineMacro(stem, "ZERO_POINT", Cat("(", quantization.zero_point, ")"));
}

std::string ListMacros(const std::string& stem, const PortList& list) {
  const auto literal = [&](const std::string& item) {
    return list.is_text ? ShortStringLiteral(item) : item;
  };
  const std::string initializer = Cat("{ \\\n  ", Join(list.items, ", \\\n  ", literal), "}");
  return Comment(list.meaning + " It initialises an array.") +
         DefineMacro(stem, list.name + "_COUNT", list.items.size()) +
         DefineMacro(stem, list.name, initializer);
}

// Where a port lies under `--io arena`, and the function that points to it.
std::string DeclareArenaPort(const Unit& unit, const ModelPort& port) {
  const PortPlace& place = unit.signature.PlaceOf(port);
  const std::string stem = port.MacroStem(unit.prefix);
  const std::string& arena = unit.program.arenas[place.arena].name;
  const bool is_in_pool = arena != Arena().name;
  std::string out = is_in_pool ? DefineMacro(stem, "POOL", Cat(place.arena, " /* ", arena, " */")) : "";
  out += DefineMacro(stem, "OFFSET", place.offset);
  return out + absl::StrReplaceAll(kPortAccessor, {{"${type}", StorageType(port.value.dtype())},
                                                   {"${function}", place.access},
                                                   {"${arena}", arena},
                                                   {"${offset}", Cat(place.offset)}});
}

std::string DeclarePort(const Unit& unit, const ModelPort& port) {
  const std::string stem = port.MacroStem(unit.prefix);
  std::string out = "\n" + Comment(DescribePort(port)) + ShapeMacros(stem, port);
  if (port.info->quantization) out += QuantizationMacros(stem, *port.info->quantization);
  for (const PortList& list : port.info->lists) out += ListMacros(stem, list);
  const PortPlace& place = unit.signature.PlaceOf(port);
  if (place.kind == PortPlace::kByRows) out += DeclareRowReader(unit, port);
  if (place.kind == PortPlace::kInArena) out += DeclareArenaPort(unit, port);
  return out;
}

std::string DeclareErrors(const Signature& signature) {
  std::string out = "\n";
  for (const auto& [macro, code, meaning] : signature.errors)
    out += absl::Substitute("#define $0 $1 /* $2 */\n", macro, code, meaning);
  return out;
}

std::string DeclareRun(const Unit& unit) {
  const std::string_view ports =
      unit.io_in_arena ? "The inputs and outputs are in the arena, and a run may overwrite the inputs."
                       : "Inputs, then outputs, in graph order; they must not overlap.";
  return unit.signature.run.Declaration(Cat(ports, " Returns 0, or a ", unit.MacroPrefix(), "_ERR_ code."));
}

}  // namespace

std::string EmitDeclarations(const Unit& unit) {
  std::string out = DeclareArenas(unit) + DeclareSizes(unit);
  for (const ModelPort& port : AllPorts(unit.model)) out += DeclarePort(unit, port);
  out += DeclareErrors(unit.signature);
  for (const auto declare : {DeclareOutsideFunctions, DeclareParallelFor, DeclareWeightsCheck,
                             DeclareReplaceable, DeclareState, DeclareSelfTest, DeclareRun}) {
    out += declare(unit);
  }
  return out;
}

std::string EmitHeader(const Unit& unit) {
  const Stamp stamp(unit);
  return absl::StrReplaceAll(kHeaderTemplate,
                             {{"${opening}", stamp.Opening()},
                              {"${NAME}", unit.MacroPrefix()},
                              {"${stamp}", stamp.DefineMacros()},
                              {"${declarations}", EmitDeclarations(unit) + stamp.RenameRun()}});
}

}  // namespace onnxcc
