#include "emit/signature.h"

#include <algorithm>

#include "emit/emit.h"
#include "emit/expression.h"
#include "emit/names.h"
#include "support/error.h"

namespace onnxcc {
namespace {

using CParameters = std::vector<CParameter>;

// With more, each gets a line of its own.
constexpr size_t kMostParametersInLine = 4;

std::string Prototype(const CFunction& function, const std::function<std::string(const CParameter&)>& name) {
  const CParameters& parameters = function.parameters;
  const std::string list =
      Join(parameters, parameters.size() > kMostParametersInLine ? ",\n    " : ", ",
           [&](const CParameter& parameter) { return parameter.type + name(parameter); });
  return Cat(function.result, function.name, "(", list.empty() ? "void" : list, ")");
}

std::string PointerTo(DType type) { return StorageType(type) + " *"; }

std::vector<ErrorCode> ErrorCodes(const Unit& unit) {
  std::vector<ErrorCode> errors;
  const auto add = [&](auto code, std::string_view name, std::string meaning) {
    errors.push_back({Cat(Capitals(unit.prefix), "_ERR_", name), static_cast<int>(code), std::move(meaning)});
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
    CParameters run = Leading();
    if (unit_.preparation) run.push_back({CParameter::kPrepared, "const " + OwnType("prepared"), "prepared"});
    const CParameter state{CParameter::kState, OwnType("state"), "state"};
    if (!model_.states.empty()) run.push_back(state);
    for (size_t k = 0; k < signature_.sizes.size(); ++k) {
      if (model_.CacheOfLength(k)) {
        signature_.lengths.push_back(k);
      } else {
        run.push_back({CParameter::kSize, "int32_t ", signature_.sizes[k], k});
      }
    }
    for (size_t k = 0; k < model_.inputs.size(); ++k) PlacePort(CParameter::kInput, k, run);
    for (size_t k = 0; k < model_.outputs.size(); ++k) PlacePort(CParameter::kOutput, k, run);
    signature_.run = Function("int ", "run", std::move(run));

    if (unit_.weights_file)
      signature_.check_weights = Function("int ", "check_weights", WeightsFileParameters());
    if (unit_.preparation) AddPreparation();
    if (!model_.states.empty()) signature_.reset = Function("void ", "reset", {state});
    if (model_.generator)
      signature_.seed = Function("void ", "seed", {state, {CParameter::kSeed, "uint64_t ", "seed"}});
    if (!unit_.self_tests.empty()) {
      signature_.selftest = Function("int ", "selftest", Leading());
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

  // What every function that runs kernels starts with.
  CParameters Leading() const {
    CParameters parameters;
    for (const Arena& arena : unit_.program.arenas)
      parameters.push_back({CParameter::kArena, "void *", arena.name, parameters.size()});
    if (unit_.weights_file) std::ranges::move(WeightsFileParameters(), std::back_inserter(parameters));
    return parameters;
  }

  // Adds to `run` the port's parameter, if it has one.
  void PlacePort(CParameter::Role role, size_t k, CParameters& run) {
    const bool input = role == CParameter::kInput;
    PortPlace& place = (input ? signature_.inputs : signature_.outputs)[k];
    if (const Feedback* state = model_.StateOf(input, k)) {
      place.kind = PortPlace::kInState;
      place.access = signature_.inputs[state->input].name;
    } else if (input && model_.inputs[k].rows) {
      place = {.name = place.name,
               .kind = PortPlace::kByRows,
               .access = Cat(unit_.prefix, "_read_", place.name, "_t"),
               .row_axis = model_.inputs[k].rows->axis};
      run.push_back({CParameter::kRowReader, place.access + " ", NewName("read_" + place.name), k});
      run.push_back({CParameter::kContext, "void *", NewName(place.name + "_context"), k});
    } else if (unit_.io_in_arena) {
      const Program& program = unit_.program;
      const Buffer& buffer = program.buffers[(input ? program.inputs : program.outputs)[k]];
      place = {place.name, PortPlace::kInArena, Cat(unit_.prefix, input ? "_input_" : "_output_", place.name),
               buffer.arena, buffer.offset};
    } else {
      const DType type = (input ? model_.graph.parameters : model_.graph.results)[k].dtype();
      // Strings may be arrays of char or of uint8_t.
      const bool is_text = (input ? model_.inputs : model_.outputs)[k].is_text;
      run.push_back({role, Cat(input ? "const " : "", is_text ? "void *" : PointerTo(type)), place.name, k});
      place.access = run.back().SourceName();
    }
  }

  void AddPreparation() {
    CParameters parameters = Leading();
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

std::string CFunction::Call(const std::function<std::string(const CParameter&)>& argument) const {
  return Cat(name, "(", Join(parameters, ", ", argument), ")");
}

Signature DescribeSignature(const Unit& unit) { return SignatureBuilder(unit).Build(); }

}  // namespace onnxcc
