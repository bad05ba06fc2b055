#include "emit/signature.h"

#include <algorithm>

#include "emit/emit.h"
#include "emit/expression.h"
#include "emit/names.h"
#include "support/error.h"

namespace onnxcc {
namespace {

using CParameters = std::vector<CParameter>;

// A prototype with more parameters gives each a line of its own.
constexpr size_t kMostParametersInLine = 4;

std::string Prototype(const CFunction& function, const std::function<std::string(const CParameter&)>& name) {
  const CParameters& parameters = function.parameters;
  const std::string_view separator = parameters.size() > kMostParametersInLine ? ",\n    " : ", ";
  const std::string list = Join(
      parameters, separator, [&](const CParameter& parameter) { return parameter.type + name(parameter); });
  return Cat(function.result, function.name, "(", list.empty() ? "void" : list, ")");
}

std::string PointerTo(DType type) { return StorageType(type) + " *"; }

CParameter PointerParameter(const ModelPort& port, const std::string& name) {
  // The caller may hold strings as arrays of char or of uint8_t.
  const std::string pointer = port.info->is_text ? "void *" : PointerTo(port.value.dtype());
  if (port.is_input) return {CParameter::kInput, "const " + pointer, name, port.index};
  return {CParameter::kOutput, pointer, name, port.index};
}

std::vector<ErrorCode> ErrorCodes(const Unit& unit) {
  std::vector<ErrorCode> errors;
  const auto add = [&](auto code, std::string_view name, std::string meaning) {
    errors.push_back({Cat(unit.MacroPrefix(), "_ERR_", name), static_cast<int>(code), std::move(meaning)});
  };
  add(RunError::kSize, "SIZE", "A size is outside its bound or capacity.");
  add(RunError::kIndex, "INDEX", "An index in the data is out of range.");
  add(RunError::kShape, "SHAPE", "The operators that were reached do not fit these shapes.");
  add(RunError::kWeights, "WEIGHTS", "The weights are truncated, misaligned or from another model.");
  add(RunError::kCall, "CALL", "A function that the application supplies failed.");
  if (!unit.self_tests.empty())
    add(SelfTest::kFailure, "SELFTEST", "An output differs from the golden data.");
  return errors;
}

class SignatureBuilder {
 public:
  explicit SignatureBuilder(const Unit& unit) : unit_(unit), model_(unit.model) {
    for (const Port& port : model_.inputs) signature_.inputs.push_back({NewName(port.name)});
    for (const Port& port : model_.outputs) signature_.outputs.push_back({NewName(port.name)});
    for (const Expr& size : model_.sizes) signature_.sizes.push_back(NewName(size.name()));
    for (const Replaceable& weight : model_.replaceable)
      signature_.replaceable.push_back(NewName(weight.name));
  }

  Signature Build() && {
    AddRun();
    if (unit_.weights_file)
      signature_.check_weights = Function("int ", "check_weights", WeightsFileParameters());
    if (unit_.preparation) AddPreparation();
    if (!model_.states.empty()) signature_.reset = Function("void ", "reset", {State()});
    if (model_.generator)
      signature_.seed = Function("void ", "seed", {State(), {CParameter::kSeed, "uint64_t ", "seed"}});
    if (!unit_.self_tests.empty()) {
      signature_.selftest = Function("int ", "selftest", ArenasAndWeights());
      signature_.selftest->parameters.push_back({CParameter::kRoom, OwnType("selftest"), "room"});
    }
    signature_.errors = ErrorCodes(unit_);
    return std::move(signature_);
  }

 private:
  std::string NewName(const std::string& text) {
    std::string name = names_.Add(text);
    if (std::ranges::count(unit_.program.arenas, name, &Arena::name))
      Fail(Fault::kUsage, "the model has a parameter '", name, "'; give the pool another name");
    return name;
  }

  std::string OwnType(std::string_view name) const { return Cat(unit_.prefix, "_", name, "_t *"); }

  CFunction Function(std::string result, std::string_view name, CParameters parameters) const {
    return {std::move(result), Cat(unit_.prefix, "_", name), std::move(parameters)};
  }

  static CParameters WeightsFileParameters() {
    return {{CParameter::kWeights, "const void *", "weights"},
            {CParameter::kWeightsBytes, "size_t ", "weights_bytes"}};
  }

  CParameter State() const { return {CParameter::kState, OwnType("state"), "state"}; }

  // The first parameters of every function that runs kernels.
  CParameters ArenasAndWeights() const {
    CParameters parameters;
    for (const Arena& arena : unit_.program.arenas)
      parameters.push_back({CParameter::kArena, "void *", arena.name, parameters.size()});
    if (unit_.weights_file) std::ranges::move(WeightsFileParameters(), std::back_inserter(parameters));
    return parameters;
  }

  void AddRun() {
    CParameters run = ArenasAndWeights();
    if (unit_.preparation) run.push_back({CParameter::kPrepared, "const " + OwnType("prepared"), "prepared"});
    if (!model_.states.empty()) run.push_back(State());
    for (size_t k = 0; k < signature_.sizes.size(); ++k) {
      if (model_.CacheOfLength(k)) {
        signature_.lengths.push_back(k);
      } else {
        run.push_back({CParameter::kSize, "int32_t ", signature_.sizes[k], k});
      }
    }
    for (const ModelPort& port : AllPorts(model_)) PlacePort(port, run);
    signature_.run = Function("int ", "run", std::move(run));
  }

  // Decides where the port lives, and appends to `run` the parameters that it needs there.
  void PlacePort(const ModelPort& port, CParameters& run) {
    PortPlace& place = (port.is_input ? signature_.inputs : signature_.outputs)[port.index];
    if (port.state) {
      place.kind = PortPlace::kInState;
      place.access = signature_.inputs[port.state->input].name;
    } else if (port.is_input && port.info->rows) {
      place.kind = PortPlace::kByRows;
      place.access = Cat(unit_.prefix, "_read_", place.name, "_t");
      place.row_axis = port.info->rows->axis;
      run.push_back({CParameter::kRowReader, place.access + " ", NewName("read_" + place.name), port.index});
      run.push_back({CParameter::kContext, "void *", NewName(place.name + "_context"), port.index});
    } else if (unit_.io_in_arena) {
      const Program& program = unit_.program;
      const Buffer& buffer = program.buffers[(port.is_input ? program.inputs : program.outputs)[port.index]];
      place.kind = PortPlace::kInArena;
      place.access = Cat(unit_.prefix, port.is_input ? "_input_" : "_output_", place.name);
      place.arena = buffer.arena;
      place.offset = buffer.offset;
    } else {
      run.push_back(PointerParameter(port, place.name));
      place.access = run.back().SourceName();
    }
  }

  void AddPreparation() {
    CParameters parameters = ArenasAndWeights();
    parameters.push_back({CParameter::kPrepared, OwnType("prepared"), "prepared"});
    for (size_t k = 0; k < model_.replaceable.size(); ++k) {
      const std::string type = "const " + PointerTo(model_.replaceable[k].initial.dtype());
      parameters.push_back({CParameter::kReplaceable, type, signature_.replaceable[k], k});
      signature_.initial.push_back(Function(type, "initial_" + signature_.replaceable[k], {}));
    }
    signature_.prepare = Function("int ", "prepare", std::move(parameters));
  }

  const Unit& unit_;
  const Model& model_;
  NameTable names_;
  Signature signature_;
};

}  // namespace

std::string CParameter::SourceName() const {
  if (role == kInput || role == kRowReader || role == kContext || role == kReplaceable) return "in_" + name;
  if (role == kOutput) return "out_" + name;
  return role == kSize ? "given_" + name : name;
}

std::string CFunction::HeaderPrototype() const { return Prototype(*this, &CParameter::name); }

std::string CFunction::SourcePrototype() const { return Prototype(*this, &CParameter::SourceName); }

std::string CFunction::Declaration(std::string_view comment) const {
  return Cat("\n", Comment(comment), HeaderPrototype(), ";\n");
}

std::string CFunction::Call(const std::function<std::string(const CParameter&)>& argument) const {
  return Cat(name, "(", Join(parameters, ", ", argument), ")");
}

Signature DescribeSignature(const Unit& unit) { return SignatureBuilder(unit).Build(); }

}  // namespace onnxcc
