#include "import/translate.h"

#include <algorithm>
#include <set>

#include "import/caches.h"
#include "import/calls.h"
#include "import/generator_state.h"
#include "import/inputs.h"
#include "import/port_lists.h"
#include "import/quantization.h"
#include "import/state.h"
#include "import/ties.h"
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
Shape Settled(Shape shape) {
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
    if (form.kind == Form::kTensor) walker.OfferConstant(parameter, name);
    const Value value = Reshape(parameter, Settled(parameter.shape()));
    parts.push_back(part.is_text ? Terminated(value) : value);
  }
  AddTerminal(name, form, imported.inputs, imported.model.inputs);
  return Unpack(parts, form);
}

// The signature follows the declaration, so a value that contradicts it would mislead the caller.
Datum AsDeclared(Datum value, const Declaration& output) {
  if (!value.defined()) Invalid("it has no value");
  if (output.element_type == 0 || output.is_map) return value;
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

Datum AsChosen(const Datum& value, const std::string& name, const ImportOptions& options) {
  const auto last = options.last.find(name);
  if (last == options.last.end()) return value;
  const int rank = value.tensor.defined() ? value.tensor.rank() : 0;
  if (last->second < -rank || last->second >= rank)
    Fail(Fault::kUsage, "--last: it has no axis ", last->second);
  return LastPosition(value.tensor, last->second);
}

Form WithRoomForZero(Form form) {
  if (form.kind == Form::kStrings) ++form.capacity;
  for (Form& element : form.inside) element = WithRoomForZero(element);
  return form;
}

// Sizes that were defined after `start` are unknown to the caller, so they get ports of their own.
Values AddOutput(const std::string& name, const Datum& value, const Expr& start, bool is_state,
                 Imported& imported) {
  const OriginScope origin({{"", name}});
  const Form form = SeenFrom(is_state ? FormOf(value) : WithRoomForZero(FormOf(value)), start);
  Values parts = Pack(value, form);
  if (value.tensor.defined()) parts[0] = value.tensor;  // The same bytes, without a copy at capacity.
  AddTerminal(name, form, imported.outputs, imported.model.outputs);
  return parts;
}

void AddQuantizations(const SourceGraph& graph, const Frame& frame, Imported& imported) {
  const auto is_integer = [](const Terminal& terminal) {
    return terminal.form->kind == Form::kTensor && IsInteger(terminal.form->dtype);
  };
  for (const Terminal& input : imported.inputs) {
    if (!is_integer(input)) continue;
    imported.model.inputs[input.first_port].quantization = InputQuantization(graph, frame, input.name);
  }
  for (const Terminal& output : imported.outputs) {
    if (!is_integer(output)) continue;
    imported.model.outputs[output.first_port].quantization = OutputQuantization(graph, frame, output.name);
  }
}

// `inspect` sees the tensors of the main graph.
Imported Translate(const Source& source, const ImportOptions& options, CallBuilder& calls,
                   const std::function<void(const Frame&)>& inspect) {
  const SourceGraph& graph = source.graph;
  Imported imported{.options = options, .notes = source.notes};
  GraphBuilder builder;
  Walker walker(source, options.limits, imported.notes, calls);
  walker.whole_model.marks_unspecified = options.marks_unspecified;
  Frame frame{.opsets = &source.opsets};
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

  std::set<std::string> next_states;
  for (const auto& [input, output] : StatePairs(graph, options)) {
    next_states.insert(output);
    if (const auto found = frame.values.find(input); found != frame.values.end() && found->second)
      walker.whole_model.states.insert(found->second->tensor);
  }
  frame.site.generator = GeneratorParameter();

  const Expr start = Moment();
  const Outputs outputs = walker.Walk(graph, frame, std::move(blockers));
  Values results;
  for (size_t k = 0; k < outputs.size(); ++k) {
    const Declaration& output = graph.outputs[k];
    InContext(Cat("output '", output.name, "'"), [&] {
      const Datum value = AsChosen(AsDeclared(outputs[k], output), output.name, options);
      std::ranges::copy(AddOutput(output.name, value, start, next_states.contains(output.name), imported),
                        std::back_inserter(results));
    });
  }
  AddQuantizations(graph, frame, imported);
  AddPortLists(graph, imported);
  imported.model.states = OwnStates(source, frame, imported);
  imported.has_unspecified = walker.whole_model.has_unspecified;
  inspect(frame);
  imported.model.graph = WithoutVariables(builder.Finish(results));
  std::set<std::string> said;
  std::erase_if(imported.notes, [&](const std::string& note) { return !said.insert(note).second; });
  return imported;
}

// A cache starts empty, whether or not its bound says so. Only a translation tells which states are caches.
ImportOptions WithEmptyCachesAllowed(const Source& source, ImportOptions options) {
  if (options.states.empty() || options.dim_bounds.empty()) return options;
  Imported trial = TranslateAlone(source, options);
  AddNamedStates(source.graph, trial);
  for (const Feedback& state : trial.model.states) {
    if (state.cache) options.dim_floors[trial.model.sizes[state.cache->size].name()] = 0;
  }
  return options;
}

// Back ends choose by types and shapes, so a first translation comes before they take anything. It stays, as
// the reference.
Imported TranslateWithCalls(Source& source, const ImportOptions& options) {
  CheckCustomOperators(source, options);
  CallBuilder unavoidable(source, options, {}, true);
  std::vector<Region> regions;
  Imported own = Translate(source, options, unavoidable, [&](const Frame& frame) {
    regions = FindRegions(source, frame, options.backends,
                          [&](const SourceNode& node) { return unavoidable.Claims(node); });
  });
  if (options.backends.empty() && options.custom_operators.empty()) return own;

  FoldRegions(source, regions);
  CallBuilder calls(source, options, regions, false);
  Imported imported = Translate(source, options, calls, [](const Frame&) {});
  if (imported.model.outputs.size() != own.model.outputs.size())
    Unsupported("the shape of an output depends on what outside code returns");
  imported.model.inputs = own.model.inputs;  // With scales that only the regions' nodes tell.
  imported.model.outputs = own.model.outputs;
  imported.model.outside = std::move(calls.outside());
  imported.model.outside.reference = std::move(own.model.graph);
  for (const auto& backend : options.backends) {
    if (!std::ranges::count(regions, backend.get(), &Region::backend))
      imported.notes.push_back(Cat("--backend: ", backend->name, " takes no node of the main graph"));
  }
  return imported;
}

}  // namespace

Imported TranslateAlone(const Source& source, const ImportOptions& options) {
  CallBuilder calls(source, options, {}, true);
  return Translate(source, options, calls, [](const Frame&) {});
}

Imported ImportArranged(Source& source, const ImportOptions& given) {
  const ImportOptions options = WithBoundsFromGraph(source, WithBoundsFromNames(source.graph, given));
  Imported imported = TranslateWithCalls(source, WithEmptyCachesAllowed(source, options));
  AddNamedStates(source.graph, imported);
  SettleGenerator(imported);
  return imported;
}

}  // namespace onnxcc
