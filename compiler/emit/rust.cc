#include "emit/rust.h"

#include <absl/strings/str_replace.h>
#include <absl/strings/substitute.h>

#include "emit/ports.h"
#include "emit/stamp.h"
#include "support/error.h"

namespace onnxcc {
namespace {

constexpr const char* kModule = R"(${opening}
use core::ffi::{c_int, c_void};

extern "C" {
${foreign_functions}}

/// The error code of a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Error(pub i32);

#[allow(dead_code)]
impl Error {
${errors}}

fn checked(code: c_int) -> Result<(), Error> {
    if code == 0 { Ok(()) } else { Err(Error(code as i32)) }
}

#[repr(C, align(${alignment}))]
struct Memory<const BYTES: usize>([u8; BYTES]);

impl<const BYTES: usize> Memory<BYTES> {
    fn address(&mut self) -> *mut c_void {
        self.0.as_mut_ptr().cast()
    }
}

/// All the memory of the model. It starts as zeros, so a static one takes no flash.
pub struct Model {
${members}    is_started: bool,
}

#[allow(dead_code, clippy::new_without_default, clippy::too_many_arguments)]
impl Model {
    pub const fn new() -> Self {
        Self {
${zeroed_members}            is_started: false,
        }
    }

    /// The next run begins a new stream, with the weights that the model came with.
    pub fn reset(&mut self) {
        self.is_started = false;
    }

    fn start(&mut self, _weights: &[u8]) -> Result<(), Error> {
        if !self.is_started {
${start}            self.is_started = true;
        }
        Ok(())
    }
${methods}}
)";

constexpr const char* kRustMethod = R"(
    /// ${purpose}
    pub fn ${name}(${parameters}) -> Result<(), Error> {
        self.start(${weights})?;
        ${call}
    }
)";

constexpr const char* kRustAccessor = R"(
    pub fn ${name}(&mut self) -> &mut ${array} {
        unsafe { &mut *self.the_${arena}.0.as_mut_ptr().add(${offset}).cast() }
    }
)";

// Narrow floats and packed integers are held as unsigned integers.
std::string RustType(DType type) {
  if (type == DType::kF32 || type == DType::kF64) return std::string(Name(type));
  return Cat(IsSigned(type) && Bits(type) >= 8 && !IsFloat(type) ? "i" : "u", std::max(Bits(type), 8));
}

std::string RustArray(DType type, int64_t bytes) {
  return Cat("[", RustType(type), "; ", bytes / ByteSize(type, 1), "]");
}

std::string RustArray(const ModelPort& port) { return RustArray(port.value.dtype(), port.RoomBytes()); }

// How one parameter of a C function appears in Rust.
struct RustParameter {
  std::string foreign_type;      // In the `extern "C"` block.
  std::string method_parameter;  // Empty if the method supplies the argument itself.
  std::string argument;          // In the call of the C function.
};

class RustWriter {
 public:
  explicit RustWriter(const Unit& unit) : unit_(unit), signature_(unit.signature) {}

  std::string Write(int64_t state_bytes, int64_t prepared_bytes) {
    for (const Arena& arena : unit_.program.arenas) AddMemory(arena.name, arena.bytes);
    if (signature_.prepare) AddPreparation(*signature_.prepare, prepared_bytes);
    if (signature_.reset) AddState(*signature_.reset, state_bytes);
    if (signature_.seed && !signature_.check_weights)
      AddMethod("seed", "Restarts the random operators.", *signature_.seed);
    const Stamp stamp(unit_);
    AddMethod("run", "Takes the sizes, the inputs and the outputs in the order of the header.",
              stamp.renamed_run());
    AddAccessors();
    return absl::StrReplaceAll(kModule, {{"${opening}", stamp.Opening()},
                                         {"${foreign_functions}", foreign_},
                                         {"${errors}", Join(signature_.errors, "", ErrorConstant)},
                                         {"${alignment}", Cat(std::max(unit_.target.alignment, 8))},
                                         {"${members}", members_},
                                         {"${zeroed_members}", zeros_},
                                         {"${start}", start_},
                                         {"${methods}", methods_}});
  }

 private:
  static std::string ErrorConstant(const ErrorCode& error) {
    const std::string name = error.macro.substr(error.macro.rfind('_') + 1);
    return absl::Substitute("    /// $0\n    pub const $1: Self = Self($2);\n", error.meaning, name,
                            error.code);
  }

  // Before the first run, the model prepares the weights that it came with.
  void AddPreparation(const CFunction& prepare, int64_t bytes) {
    AddMemory("prepared", bytes);
    const auto first_argument = [&](const CParameter& parameter) -> std::string {
      if (parameter.role == CParameter::kWeights) return "_weights.as_ptr().cast()";
      if (parameter.role == CParameter::kWeightsBytes) return "_weights.len()";
      if (parameter.role == CParameter::kReplaceable) return signature_.initial[parameter.index].name + "()";
      return InRust(parameter).argument;
    };
    for (const CFunction& getter : signature_.initial) Declare(getter, " -> *const c_void");
    start_ += absl::Substitute("            checked(unsafe { $0 })?;\n", prepare.Call(first_argument));
    AddMethod("prepare", "Replaces the weights.", prepare);
  }

  void AddState(const CFunction& reset, int64_t bytes) {
    AddMemory("state", bytes);
    Declare(reset, "");
    start_ += absl::Substitute("            unsafe { $0 };\n", Call(reset));
  }

  RustParameter InRust(const CParameter& parameter) const {
    const std::string name = parameter.SourceName();
    switch (parameter.role) {
      case CParameter::kArena:
      case CParameter::kPrepared:
      case CParameter::kState:
        return {"*mut c_void", "", Cat("self.the_", name, ".address()")};
      case CParameter::kWeights:
        return {"*const c_void", "weights: &[u8]", "weights.as_ptr().cast()"};
      case CParameter::kWeightsBytes:
        return {"usize", "", "weights.len()"};
      case CParameter::kSize:
        return {"i32", name + ": i32", name};
      case CParameter::kSeed:
        return {"u64", "seed: u64", "seed"};
      case CParameter::kReplaceable: {
        const Tensor& weight = unit_.model.replaceable[parameter.index].initial;
        return {"*const c_void",
                Cat(name, ": &", RustArray(weight.dtype(), ByteSize(weight.dtype(), weight.size()))),
                name + ".as_ptr().cast()"};
      }
      case CParameter::kInput:
        return {"*const c_void", Cat(name, ": &", RustArray(InputPort(unit_.model, parameter.index))),
                name + ".as_ptr().cast()"};
      case CParameter::kOutput:
        return {"*mut c_void", Cat(name, ": &mut ", RustArray(OutputPort(unit_.model, parameter.index))),
                name + ".as_mut_ptr().cast()"};
      default:
        Fail(Fault::kUsage, "--rust does not go with an input that arrives by rows");
    }
  }

  std::string Call(const CFunction& function) const {
    return function.Call([&](const CParameter& parameter) { return InRust(parameter).argument; });
  }

  void AddMemory(const std::string& name, int64_t bytes) {
    members_ += absl::Substitute("    the_$0: Memory<$1>,\n", name, bytes);
    zeros_ += absl::Substitute("            the_$0: Memory([0; $1]),\n", name, bytes);
  }

  void Declare(const CFunction& function, const char* result) {
    const auto declared = [&](const CParameter& parameter) { return "_: " + InRust(parameter).foreign_type; };
    foreign_ += absl::Substitute("    fn $0($1)$2;\n", function.name,
                                 Join(function.parameters, ", ", declared), result);
  }

  void AddMethod(const char* name, const char* purpose, const CFunction& function) {
    Declare(function, function.ReturnsStatus() ? " -> c_int" : "");
    Strings parameters = {"&mut self"};
    for (const CParameter& parameter : function.parameters) {
      const std::string declaration = InRust(parameter).method_parameter;
      if (!declaration.empty()) parameters.push_back(declaration);
    }
    const char* call = function.ReturnsStatus() ? "checked(unsafe { $0 })" : "unsafe { $0 };\n        Ok(())";
    methods_ +=
        absl::StrReplaceAll(kRustMethod, {{"${purpose}", purpose},
                                          {"${name}", name},
                                          {"${parameters}", Join(parameters)},
                                          {"${weights}", signature_.check_weights ? "weights" : "&[]"},
                                          {"${call}", absl::Substitute(call, Call(function))}});
  }

  void AddAccessors() {
    // Preparing works in the arena, and would overwrite inputs that were put there before the first run.
    if (unit_.io_in_arena && signature_.prepare)
      Fail(Fault::kUsage, "--rust does not go with both --io arena and --replaceable");
    for (const ModelPort& port : AllPorts(unit_.model)) {
      const PortPlace& place = signature_.PlaceOf(port);
      if (place.kind != PortPlace::kInArena) continue;
      methods_ += absl::StrReplaceAll(kRustAccessor,
                                      {{"${name}", (port.is_input ? "input_" : "output_") + place.name},
                                       {"${array}", RustArray(port)},
                                       {"${arena}", unit_.program.arenas[place.arena].name},
                                       {"${offset}", Cat(place.offset)}});
    }
  }

  const Unit& unit_;
  const Signature& signature_;
  std::string foreign_;
  std::string members_;
  std::string zeros_;
  std::string start_;
  std::string methods_;
};

}  // namespace

std::string EmitRust(const Unit& unit, int64_t state_bytes, int64_t prepared_bytes) {
  return RustWriter(unit).Write(state_bytes, prepared_bytes);
}

}  // namespace onnxcc
