#include "emit/rust.h"

#include <absl/strings/substitute.h>

#include "emit/stamp.h"
#include "support/error.h"

namespace onnxcc {
namespace {

// $0 is the opening comment, $1 declares the C functions, $2 names the errors, $3 is the alignment, $4 and $5
// declare and zero the memory, $6 starts the model, and $7 holds the methods.
constexpr const char* kModule = R"($0
use core::ffi::{c_int, c_void};

extern "C" {
$1}

/// The error code of a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Error(pub i32);

#[allow(dead_code)]
impl Error {
$2}

fn checked(code: c_int) -> Result<(), Error> {
    if code == 0 { Ok(()) } else { Err(Error(code as i32)) }
}

#[repr(C, align($3))]
struct Memory<const BYTES: usize>([u8; BYTES]);

impl<const BYTES: usize> Memory<BYTES> {
    fn address(&mut self) -> *mut c_void {
        self.0.as_mut_ptr().cast()
    }
}

/// All the memory of the model. It starts as zeros, so a static one takes no flash.
pub struct Model {
$4    is_started: bool,
}

#[allow(dead_code, clippy::new_without_default, clippy::too_many_arguments)]
impl Model {
    pub const fn new() -> Self {
        Self {
$5            is_started: false,
        }
    }

    /// The next run begins a new stream, with the weights that the model came with.
    pub fn reset(&mut self) {
        self.is_started = false;
    }

    fn start(&mut self, _weights: &[u8]) -> Result<(), Error> {
        if !self.is_started {
$6            self.is_started = true;
        }
        Ok(())
    }
$7}
)";

std::string RustType(DType type) {
  if (type == DType::kF32 || type == DType::kF64) return std::string(Name(type));
  return Cat(IsSigned(type) && Bits(type) >= 8 && !IsFloat(type) ? "i" : "u", std::max(Bits(type), 8));
}

std::string RustArray(DType type, int64_t bytes) {
  return Cat("[", RustType(type), "; ", bytes / ByteSize(type, 1), "]");
}

// A parameter in the C function's declaration, in the method that calls it, and in that call.
struct RustParameter {
  std::string foreign_type;
  std::string own;  // Empty if the method does not take it.
  std::string argument;
};

class RustWriter {
 public:
  explicit RustWriter(const Unit& unit) : unit_(unit), signature_(unit.signature) {}

  std::string Write(int64_t state_bytes, int64_t prepared_bytes) {
    std::string errors;
    for (const ErrorCode& error : signature_.errors) {
      errors += Cat("    /// ", error.meaning, "\n    pub const ",
                    error.macro.substr(error.macro.rfind('_') + 1), ": Self = Self(", error.code, ");\n");
    }
    for (const Arena& arena : unit_.program.arenas) AddMemory(arena.name, arena.bytes);
    std::string start;
    if (signature_.prepare) {
      AddMemory("prepared", prepared_bytes);
      const auto initial = [&](const CParameter& parameter) {
        if (parameter.role == CParameter::kWeights) return std::string("_weights.as_ptr().cast()");
        if (parameter.role == CParameter::kWeightsBytes) return std::string("_weights.len()");
        return parameter.role == CParameter::kReplaceable ? signature_.initial[parameter.index].name + "()"
                                                          : Of(parameter).argument;
      };
      for (const CFunction& getter : signature_.initial) Declare(getter, " -> *const c_void");
      start += Cat("            checked(unsafe { ", signature_.prepare->Call(initial), " })?;\n");
      AddMethod("prepare", "Replaces the weights.", *signature_.prepare);
    }
    if (signature_.reset) {
      AddMemory("state", state_bytes);
      Declare(*signature_.reset, "");
      start += Cat("            unsafe { ", Call(*signature_.reset), " };\n");
    }
    if (signature_.seed && !signature_.check_weights)
      AddMethod("seed", "Restarts the random operators.", *signature_.seed);
    const Stamp stamp(unit_);
    AddMethod("run", "Takes the sizes, the inputs and the outputs in the order of the header.",
              stamp.renamed_run());
    AddAccessors();
    return absl::Substitute(kModule, stamp.Opening(""), foreign_, errors, std::max(unit_.target.alignment, 8),
                            members_, zeros_, start, methods_);
  }

 private:
  Value PortOf(bool input, size_t k) const {
    return (input ? unit_.model.graph.parameters : unit_.model.graph.results)[k];
  }

  RustParameter Of(const CParameter& parameter) const {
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
      case CParameter::kOutput: {
        const bool input = parameter.role == CParameter::kInput;
        const Value port = PortOf(input, parameter.index);
        return {input ? "*const c_void" : "*mut c_void",
                Cat(name, input ? ": &" : ": &mut ", RustArray(port.dtype(), CapacityBytes(port))),
                name + (input ? ".as_ptr().cast()" : ".as_mut_ptr().cast()")};
      }
      default:
        Fail(Fault::kUsage, "--rust does not go with an input that arrives by rows");
    }
  }

  std::string Call(const CFunction& function) const {
    return function.Call([&](const CParameter& parameter) { return Of(parameter).argument; });
  }

  void AddMemory(const std::string& name, int64_t bytes) {
    members_ += Cat("    the_", name, ": Memory<", bytes, ">,\n");
    zeros_ += Cat("            the_", name, ": Memory([0; ", bytes, "]),\n");
  }

  void Declare(const CFunction& function, std::string_view result) {
    const auto declared = [&](const CParameter& parameter) { return "_: " + Of(parameter).foreign_type; };
    foreign_ +=
        Cat("    fn ", function.name, "(", Join(function.parameters, ", ", declared), ")", result, ";\n");
  }

  void AddMethod(std::string_view name, std::string_view purpose, const CFunction& function) {
    const bool can_fail = function.result != "void ";
    Declare(function, can_fail ? " -> c_int" : "");
    Strings parameters = {"&mut self"};
    for (const CParameter& parameter : function.parameters) {
      if (!Of(parameter).own.empty()) parameters.push_back(Of(parameter).own);
    }
    methods_ += Cat("\n    /// ", purpose, "\n    pub fn ", name, "(", Join(parameters),
                    ") -> Result<(), Error> {\n        self.start(",
                    signature_.check_weights ? "weights" : "&[]", ")?;\n        ",
                    can_fail ? Cat("checked(unsafe { ", Call(function), " })")
                             : Cat("unsafe { ", Call(function), " };\n        Ok(())"),
                    "\n    }\n");
  }

  // Preparing works in the arena, and would overwrite inputs that were put there before the first run.
  void AddAccessors() {
    if (unit_.io_in_arena && signature_.prepare)
      Fail(Fault::kUsage, "--rust does not go with both --io arena and --replaceable");
    for (const bool input : {true, false}) {
      const std::vector<PortPlace>& places = input ? signature_.inputs : signature_.outputs;
      for (size_t k = 0; k < places.size(); ++k) {
        if (places[k].kind != PortPlace::kInArena) continue;
        const Value port = PortOf(input, k);
        methods_ += Cat("\n    pub fn ", input ? "input_" : "output_", places[k].name, "(&mut self) -> &mut ",
                        RustArray(port.dtype(), CapacityBytes(port)), " {\n        unsafe { &mut *self.the_",
                        unit_.program.arenas[places[k].arena].name, ".0.as_mut_ptr().add(", places[k].offset,
                        ").cast() }\n    }\n");
      }
    }
  }

  const Unit& unit_;
  const Signature& signature_;
  std::string foreign_;
  std::string members_;
  std::string zeros_;
  std::string methods_;
};

}  // namespace

std::string EmitRust(const Unit& unit, int64_t state_bytes, int64_t prepared_bytes) {
  return RustWriter(unit).Write(state_bytes, prepared_bytes);
}

}  // namespace onnxcc
