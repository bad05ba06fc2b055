#include "import/state.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>

#include "import/blockers.h"
#include "ir/shape.h"
#include "ops/checks.h"
#include "ops/form.h"
#include "ops/known.h"
#include "support/error.h"
#include "support/spelling.h"

namespace onnxcc {
namespace {

// The part of `name` that the one `*` of `pattern` matches, if the rest matches too.
std::optional<std::string> Wildcard(const std::string& pattern, const std::string& name) {
  const size_t star = pattern.find('*');
  const size_t after = pattern.size() - star - 1;
  if (name.size() < star + after || !name.starts_with(pattern.substr(0, star)) ||
      !name.ends_with(pattern.substr(star + 1))) {
    return std::nullopt;
  }
  return name.substr(star, name.size() - star - after);
}

// Finds the ports of states among the inputs, or among the outputs.
class StatePorts {
 public:
  StatePorts(const std::vector<Terminal>& terminals, std::string_view role)
      : terminals_(terminals), role_(role) {
    for (const Terminal& terminal : terminals) by_name_.emplace(terminal.name, &terminal);
  }

  size_t Find(const std::string& name) const {
    const auto found = by_name_.find(name);
    if (found == by_name_.end()) {
      Strings names(terminals_.size());
      std::ranges::transform(terminals_, names.begin(), &Terminal::name);
      Fail(Fault::kUsage, "--state: there is no ", role_, " '", name, "'", DidYouMean(name, names));
    }
    const Terminal& terminal = *found->second;
    if (terminal.form->kind != Form::kTensor || terminal.form->Varies()) {
      Unsupported("--state: ", role_, " '", name, "' is ", terminal.form->Text(),
                  ", but a state is a numeric tensor whose shape does not depend on the data");
    }
    return terminal.first_port;
  }

 private:
  const std::vector<Terminal>& terminals_;
  std::string_view role_;
  absl::flat_hash_map<std::string, const Terminal*> by_name_;
};

// The axis along which `after` is `before` grown, if they differ in one axis, and that is a run-time size of
// `before`.
std::optional<CacheAxis> GrowthOf(const Model& model, Value before, Value after) {
  if (before.dtype() != after.dtype() || before.rank() != after.rank()) return std::nullopt;
  const int axis =
      static_cast<int>(std::ranges::mismatch(before.shape(), after.shape()).in1 - before.shape().begin());
  if (axis == before.rank() || With(before.shape(), axis, after.dim(axis)) != after.shape())
    return std::nullopt;
  const Expr length = before.dim(axis);
  const size_t size = std::ranges::find(model.sizes, length) - model.sizes.begin();
  if (size == model.sizes.size()) return std::nullopt;
  if (Bits(before.dtype()) < 8) Unsupported("a state that grows needs elements of 8 bits or more");
  // The capacity leaves room for the shortest call even when the length is at its bound.
  const int64_t least = Substitute(after.dim(axis), {length}, {length.range().max}).range().min;
  return CacheAxis{axis, size, std::max(least, length.range().max)};
}

// The state between two ports, which is a cache if it grows. Refuses ports that differ in any other way.
Feedback StateBetween(const Model& model, size_t input_port, size_t output_port) {
  Feedback state{input_port, output_port};
  const std::string& input = model.inputs[input_port].name;
  const std::string& output = model.outputs[output_port].name;
  const Value before = model.graph.parameters[state.input];
  const Value after = model.graph.results[state.output];
  state.cache = GrowthOf(model, before, after);
  if (TypeOf(before) != TypeOf(after) && !state.cache) {
    Fail(Fault::kUsage, "--state: input '", input, "' is ", TypeOf(before), ", but output '", output, "' is ",
         TypeOf(after), "\n  a state may grow along one axis, if --dim 'SYM<=N' bounds that");
  }
  const Feedback* same_length = state.cache ? model.CacheOfLength(state.cache->size) : nullptr;
  if (same_length && model.LengthAfter(*same_length) != model.LengthAfter(state)) {
    Unsupported("--state: '", input, "' shares its length with another cache, but grows differently\n",
                "  give it a length of its own with --dim ",
                ShellWord(Cat(input, ":", state.cache->axis, "<=N")));
  }
  const auto& reads = model.inputs[state.input].quantization;
  const auto& writes = model.outputs[state.output].quantization;
  if (reads && writes && (reads->scale != writes->scale || reads->zero_point != writes->zero_point))
    Unsupported("--state: '", input, "' and '", output, "' differ in scale or zero point");
  return state;
}

}  // namespace

NamePairs StatePairs(const SourceGraph& graph, const ImportOptions& options) {
  if (options.states.empty()) return {};
  std::set<std::string> inputs;
  for (const Declaration& input : graph.inputs) inputs.insert(input.name);
  NamePairs pairs;
  for (const auto& [before, after] : options.states) {
    if (inputs.contains(before) || before.find('*') == std::string::npos) {
      pairs.emplace_back(before, after);
      continue;
    }
    if (std::ranges::count(before, '*') != 1 || std::ranges::count(after, '*') != 1)
      Fail(Fault::kUsage, "--state: each side of '", before, "=", after, "' needs exactly one *");
    const size_t earlier = pairs.size();
    for (const Declaration& input : graph.inputs) {
      if (const std::optional<std::string> middle = Wildcard(before, input.name))
        pairs.emplace_back(input.name, std::string(after).replace(after.find('*'), 1, *middle));
    }
    if (pairs.size() == earlier)
      Fail(Fault::kUsage, "--state: no input matches '", before, "'",
           DidYouMean(before, {inputs.begin(), inputs.end()}));
  }
  return pairs;
}

std::set<std::string> StateInputs(const SourceGraph& graph, const ImportOptions& options) {
  std::set<std::string> inputs;
  for (const auto& [input, output] : StatePairs(graph, options)) inputs.insert(input);
  return inputs;
}

std::vector<Feedback> OwnStates(const Source& source, const Frame& frame, const Imported& imported) {
  const StatePorts inputs(imported.inputs, "input");
  const StatePorts outputs(imported.outputs, "output");
  std::vector<Feedback> states;
  for (const SourceState& own : source.states) {
    InContext(Cat("variable '", own.before, "'"), [&] {
      Feedback state{inputs.Find(own.before), outputs.Find(own.after)};
      if (!own.initial.empty())
        state.initial = KnownTensor(frame.TensorNamed(own.initial), "its initial value");
      states.push_back(std::move(state));
    });
  }
  return states;
}

void AddNamedStates(const SourceGraph& graph, Imported& imported) {
  Model& model = imported.model;
  const StatePorts inputs(imported.inputs, "input");
  const StatePorts outputs(imported.outputs, "output");
  std::set<size_t> paired_inputs;
  std::set<size_t> paired_outputs;
  for (const Feedback& own : model.states) {
    paired_inputs.insert(own.input);
    paired_outputs.insert(own.output);
  }
  for (const auto& [input, output] : StatePairs(graph, imported.options)) {
    const size_t input_port = inputs.Find(input);
    const Feedback state = StateBetween(model, input_port, outputs.Find(output));
    if (!paired_inputs.insert(state.input).second || !paired_outputs.insert(state.output).second)
      Fail(Fault::kUsage, "--state: '", input, "' or '", output, "' is named twice");
    model.states.push_back(state);
  }
}

}  // namespace onnxcc
