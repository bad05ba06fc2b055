#include "import/import.h"

#include <algorithm>
#include <set>

#include "import/calls.h"
#include "import/generator_state.h"
#include "import/gradients.h"
#include "import/inputs.h"
#include "import/quantization.h"
#include "import/state.h"
#include "import/walker.h"
#include "ir/builder.h"
#include "ops/composite.h"
#include "ops/text/strings.h"
#include "ops/training/gradient.h"
#include "support/spelling.h"

namespace onnxcc {
namespace {

void SelectOutputs(SourceGraph& graph, const Strings& names) {
  const std::set<std::string> known = graph.Names();
  std::vector<Declaration> selected;
  for (const std::string& name : names) {
    if (!known.contains(name)) {
      Fail(Fault::kUsage, "--outputs: there is no tensor '", name, "'",
           DidYouMean(name, {known.begin(), known.end()}));
    }
    const auto declared = std::ranges::find(graph.outputs, name, &Declaration::name);
    selected.push_back(declared == graph.outputs.end() ? Declaration{.name = name} : *declared);
  }
  graph.outputs = std::move(selected);
}

void AddTerminal(const std::string& name, const Form& form, std::vector<Terminal>& terminals,
                 std::vector<Port>& ports) {
  const std::vector<FormPart> parts = PartsOf(form);
  terminals.push_back({name, ports.size(), parts.size(), std::make_shared<Form>(form)});
  for (const FormPart& part : parts) ports.push_back({name + part.suffix, part.note});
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

// Sizes that were defined after `start` are unknown to the caller, so they get ports of their own.
Values AddOutput(const std::string& name, const Datum& value, const Expr& start, Imported& imported) {
  const OriginScope origin({{"", name}});
  const Form form = SeenFrom(FormOf(value), start);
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

  frame.site.generator = GeneratorParameter();

  const Expr start = Moment();
  const Outputs outputs = walker.Walk(graph, frame, std::move(blockers));
  Values results;
  for (size_t k = 0; k < outputs.size(); ++k) {
    const Declaration& output = graph.outputs[k];
    InContext(Cat("output '", output.name, "'"), [&] {
      std::ranges::copy(AddOutput(output.name, AsDeclared(outputs[k], output), start, imported),
                        std::back_inserter(results));
    });
  }
  AddQuantizations(graph, frame, imported);
  imported.model.states = OwnStates(source, frame, imported);
  inspect(frame);
  imported.model.graph = WithoutVariables(builder.Finish(results));
  std::set<std::string> said;
  std::erase_if(imported.notes, [&](const std::string& note) { return !said.insert(note).second; });
  return imported;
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

Imported Import(const std::filesystem::path& file, const ImportOptions& options) {
  return InContext(file.string(), [&] {
    Source source = ReadSource(file);
    if (!options.outputs.empty()) SelectOutputs(source.graph, options.outputs);
    if (!options.gradient_of.empty() || !options.variables.empty()) {
      AppendGradients(source, options.gradient_of, options.variables);
    }
    if (source.graph.outputs.empty()) Invalid("the graph has no outputs");
    for (const SourceState& state : source.states) {
      if (!std::ranges::count(source.graph.outputs, state.after, &Declaration::name))
        source.graph.outputs.push_back({.name = state.after});
    }
    std::vector<Replaceable> replaceable = MakeReplaceable(source.graph, options);
    Arrange(source);
    Imported imported = TranslateWithCalls(source, options);
    imported.model.provenance.model_hash = source.hash;
    imported.model.replaceable = std::move(replaceable);
    AddNamedStates(imported);
    SettleGenerator(imported);
    return imported;
  });
}

}  // namespace onnxcc
