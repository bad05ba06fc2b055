#include "import/translate.h"

#include <algorithm>
#include <set>

#include "import/generator_state.h"
#include "import/inputs.h"
#include "import/port_lists.h"
#include "import/quantization.h"
#include "import/state.h"
#include "import/walker.h"
#include "ir/builder.h"
#include "ops/composite.h"
#include "ops/control/decoding.h"
#include "ops/text/strings.h"
#include "ops/training/gradient.h"

namespace onnxcc {
namespace {

void AddTerminal(const std::string& name, const Form& form, std::vector<Terminal>& terminals,
                 std::vector<Port>& ports) {
  const std::vector<FormPart> parts = PartsOf(form);
  terminals.push_back({name, ports.size(), parts.size(), std::make_shared<Form>(form)});
  for (const FormPart& part : parts)
    ports.push_back({.name = name + part.suffix, .note = part.note, .is_text = part.is_text});
}

// A bound that allows one value leaves its size in the signature, but makes it a constant for the nodes.
Shape WithSingleValuesFixed(Shape shape) {
  for (Expr& dim : shape) {
    if (dim.range().min == dim.range().max) dim = dim.range().max;
  }
  return shape;
}

Datum AddInput(const std::string& name, const Form& form, Imported& imported, Walker& walker) {
  Values parts;
  for (const FormPart& part : PartsOf(form)) {
    CheckSize(part.type.shape);
    const OriginScope origin({{"", name + part.suffix}});
    const Value parameter = Parameter(part.type);
    if (form.kind == Form::kTensor) walker.AddInput(parameter, name);
    const Value value = Reshape(parameter, WithSingleValuesFixed(parameter.shape()));
    parts.push_back(part.is_text ? Terminated(value) : value);
  }
  AddTerminal(name, form, imported.inputs, imported.model.inputs);
  return Unpack(parts, form);
}

// The signature follows the declaration, so a value that contradicts it would mislead the caller.
Datum AsDeclared(Datum value, const Declaration& output) {
  if (!value.defined()) Invalid("it has no value");
  if (!output.HasElementType() || output.is_map) return value;
  if (output.kind() == Data::kOptional) return IsOptional(value) ? value : Listed(Form::kOptional, {value});
  if (IsOptional(value)) value = ValueOfOptional(value);
  if (IsSequence(value) != (output.kind() == Data::kSequence) ||
      IsStrings(value) != (output.kind() == Data::kStrings)) {
    Invalid("it is not the kind of value that the model declares");
  }
  if (value.tensor.defined() && value.tensor.dtype() != ElementType(output.element_type)) {
    Invalid("it is declared as ", ElementType(output.element_type), ", but computed as ",
            value.tensor.dtype());
  }
  return value;
}

// Keeps only the last position of an output that --last names.
Datum WithLastApplied(const Datum& value, const std::string& name, const ImportOptions& options) {
  const auto last = options.last.find(name);
  if (last == options.last.end()) return value;
  const int rank = value.tensor.defined() ? value.tensor.rank() : 0;
  if (last->second < -rank || last->second >= rank)
    Fail(Fault::kUsage, "--last: it has no axis ", last->second);
  return LastPosition(value.tensor, last->second);
}

// The caller gets each string with a terminating zero, even one that fills its capacity.
Form WithRoomForTerminator(Form form) {
  if (form.kind == Form::kStrings) ++form.capacity;
  for (Form& element : form.inside) element = WithRoomForTerminator(element);
  return form;
}

// Gives `frame` a parameter or a constant for each input of the main graph.
Blockers AddInputs(const SourceGraph& graph, Frame& frame, Walker& walker, Imported& imported) {
  Blockers blockers;
  InputBinder binder(graph, imported);
  for (const Declaration& input : graph.inputs) {
    const Data* constant = binder.ConstantFor(input);
    if (constant == nullptr && graph.initializers.contains(input.name)) continue;
    const OriginScope origin({{"", input.name}});
    std::optional<Datum>& value = frame.values[input.name];
    Attempt(Cat("input '", input.name, "'"), blockers, [&] {
      value = constant != nullptr ? ConstantDatum(*constant)
                                  : AddInput(input.name, binder.FormFor(input), imported, walker);
    });
  }
  return blockers;
}

// Returns a result for each output port. Sizes that were defined after `start` are unknown to the caller, so
// they get ports of their own.
Values AddOutputs(const SourceGraph& graph, const Outputs& outputs, const NameSet& next_states,
                  const Expr& start, Imported& imported) {
  Values results;
  for (size_t k = 0; k < outputs.size(); ++k) {
    const std::string& name = graph.outputs[k].name;
    InContext(Cat("output '", name, "'"), [&] {
      const Datum value = WithLastApplied(AsDeclared(outputs[k], graph.outputs[k]), name, imported.options);
      const OriginScope origin({{"", name}});
      const Form own = FormOf(value);
      const Form form = SeenFrom(next_states.contains(name) ? own : WithRoomForTerminator(own), start);
      Values parts = Pack(value, form);
      if (value.tensor.defined())
        parts[0] = value.tensor;  // It has the same bytes, and needs no copy at capacity.
      AddTerminal(name, form, imported.outputs, imported.model.outputs);
      results.insert(results.end(), parts.begin(), parts.end());
    });
  }
  return results;
}

}  // namespace

Imported Translate(const Source& source, const ImportOptions& options, CallBuilder& calls,
                   const std::function<void(const Frame&)>& on_walked) {
  const SourceGraph& graph = source.graph;
  Imported imported{.options = options, .notes = source.notes};
  GraphBuilder builder;
  Walker walker(source, options.limits, imported.notes, calls);
  walker.whole_model.marks_unspecified = options.marks_unspecified;
  Frame frame{.opsets = &source.opsets};

  Blockers blockers = AddInputs(graph, frame, walker, imported);
  NameSet next_states;
  for (const auto& [input, output] : StatePairs(graph, options)) {
    next_states.insert(output);
    if (const auto found = frame.values.find(input); found != frame.values.end() && found->second)
      walker.whole_model.states.insert(found->second->tensor);
  }
  frame.site.generator = GeneratorParameter();

  const Expr start = Moment();
  const Outputs outputs = walker.Walk(graph, frame, std::move(blockers));
  const Values results = AddOutputs(graph, outputs, next_states, start, imported);

  AddPortQuantizations(graph, frame, imported);
  AddPortLists(graph, imported);
  imported.model.states = OwnStates(source, frame, imported);
  imported.has_unspecified = walker.whole_model.has_unspecified;
  if (on_walked) on_walked(frame);
  imported.model.graph = WithoutVariables(builder.Finish(results));
  NameSet said;  // A node in a function or an unrolled loop repeats its notes.
  std::erase_if(imported.notes, [&](const std::string& note) { return !said.insert(note).second; });
  return imported;
}

}  // namespace onnxcc
