#include "import/walker.h"

#include <algorithm>

#include "import/lookahead.h"
#include "import/opsets.h"
#include "ir/builder.h"
#include "ops/apply.h"
#include "ops/checks.h"
#include "ops/composite.h"
#include "ops/known.h"
#include "ops/scope.h"
#include "ops/text/strings.h"
#include "ops/training/gradient.h"

namespace onnxcc {
namespace {

// Resolves the references of a node inside a function. An attribute whose referent the call left out is left
// out too.
Frame::Attributes BindAttributes(const SourceNode& node, const Frame& frame) {
  Frame::Attributes bound;
  for (const auto& [name, attribute] : node.attributes) {
    if (attribute.reference.empty()) {
      bound.emplace(name, Frame::BoundAttribute{&attribute, &frame});
    } else if (frame.arguments == nullptr) {
      Invalid("the attribute '", name, "' refers to '", attribute.reference, "' outside a function");
    } else if (const auto given = frame.arguments->find(attribute.reference);
               given != frame.arguments->end()) {
      bound.emplace(name, given->second);
    }
  }
  return bound;
}

const Data& DataOf(const Literal& literal) {
  if (!literal.obstacle.empty()) Unsupported(literal.obstacle);
  return literal.data;
}

// The node as a formula sees it, still without its inputs.
OnnxNode ForFormula(const SourceNode& source, const Frame::Attributes& attributes) {
  OnnxNode node;
  node.type = source.type;
  for (const std::string& output : source.outputs) node.wanted.push_back(!output.empty());
  for (const auto& [name, bound] : attributes) {
    // consumed_inputs is an optimisation hint of the first opsets, and "__" marks a tool's private note.
    if (name == "consumed_inputs" || name.starts_with("__")) continue;
    if (bound.attribute->literal) DataOf(*bound.attribute->literal);  // This reports an obstacle.
    node.attributes.emplace(name, bound.attribute->value);
  }
  return node;
}

// The value of a Constant node that holds strings, or else null. The walker builds that node itself, because
// a formula sees strings only as a flat list.
const Data* ConstantText(const SourceNode& node, const Frame::Attributes& attributes) {
  if (node.QualifiedType() != "Constant" || attributes.size() != 1) return nullptr;
  const auto& [name, bound] = *attributes.begin();
  const std::optional<Literal>& literal = bound.attribute->literal;
  const bool is_text = name.starts_with("value") && literal && literal->data.kind == Data::kStrings;
  return is_text ? &literal->data : nullptr;
}

void CheckResults(const SourceNode& node, const Outputs& results) {
  for (size_t k = 0; k < node.outputs.size(); ++k) {
    if (node.outputs[k].empty()) continue;
    if (k >= results.size() || !results[k].defined()) Invalid("it has no output ", k, " in this form");
  }
}

void CheckSizes(const SourceNode& node, const Outputs& results) {
  for (size_t k = 0; k < node.outputs.size(); ++k) {
    if (node.outputs[k].empty()) continue;
    const auto& [tensor, composite] = results[k];
    for (const Value part : composite ? composite->parts : Values{tensor}) CheckSize(part.shape());
  }
}

// Hides a tensor from constant folding. Does nothing unless the frame has a tensor of that name by now.
void MakeVariable(Frame& frame, const std::string& name) {
  const auto found = frame.values.find(name);
  if (found == frame.values.end() || !found->second || !found->second->tensor.defined()) return;
  found->second = Variable(found->second->tensor);
}

// A node checks its own assumption about a rank, but it is never run if only the shape of its result is read.
// So the outputs of the main graph check all that was `assumed`.
void CheckAtOutputs(const Expr& assumed, Frame& frame) {
  for (const Declaration& output : frame.graph->outputs) {
    if (const std::optional<Datum> result = frame.Find(output.name); result && result->defined())
      frame.values[output.name] = CheckedDatum(*result, assumed, RunError::kShape);
  }
}

}  // namespace

Datum ConstantDatum(const Data& data) {
  return data.kind == Data::kStrings ? ConstantStrings(data.strings, data.dims) : Constant(data.tensor);
}

// What a formula may ask about the place of its node in the model.
class Walker::NodeScope : public Scope {
 public:
  NodeScope(Walker& walker, const SourceNode& node, const Frame::Attributes& attributes, const Frame& frame)
      : Scope(walker.limits_, walker.notes_, node.Subject()),
        walker_(walker),
        node_(node),
        attributes_(attributes),
        frame_(frame) {}

  Outputs Run(std::string_view name, const std::vector<Datum>& arguments) override {
    const auto found = attributes_.find(name);
    if (found == attributes_.end() || !found->second.attribute->graph)
      Invalid("it has no graph '", name, "'");
    const auto& [attribute, outer] = found->second;
    return walker_.Call(*attribute->graph,
                        {.opsets = outer->opsets,
                         .arguments = outer->arguments,
                         .outer = outer,
                         .depth = frame_.depth + 1,
                         .site = site.Inside(name)},
                        arguments);
  }

  int64_t NodesBuilt() const override { return walker_.visited_; }

  std::optional<int64_t> DeclaredSize(int64_t axis) const override {
    for (const Declaration& declared : frame_.graph->declared) {
      if (declared.name == node_.outputs.at(0) && declared.dims && axis < std::ssize(*declared.dims))
        return (*declared.dims)[axis].size;
    }
    return std::nullopt;
  }

  const Annotation* InputAnnotation(size_t k) const override { return AnnotationOf(node_.inputs, k); }
  const Annotation* OutputAnnotation(size_t k) const override { return AnnotationOf(node_.outputs, k); }

 private:
  const Annotation* AnnotationOf(const Strings& names, size_t k) const {
    const auto& all = frame_.graph->annotations;
    const auto found = k < names.size() ? all.find(names[k]) : all.end();
    return found == all.end() ? nullptr : &found->second;
  }

  Walker& walker_;
  const SourceNode& node_;
  const Frame::Attributes& attributes_;
  const Frame& frame_;
};

Outputs Walker::Walk(const SourceGraph& graph, Frame& frame, Blockers blockers) {
  frame.graph = &graph;
  for (const auto& entry : graph.initializers) {
    if (!frame.values.try_emplace(entry.first).second) continue;  // An input has replaced it.
    const OriginScope origin({{"", entry.first}});
    Attempt("graph", blockers, [&] { frame.values[entry.first] = ConstantDatum(DataOf(entry.second)); });
  }
  for (const std::string& name : graph.variables) MakeVariable(frame, name);

  std::vector<const SourceNode*> nodes;
  for (const SourceNode& node : graph.nodes) nodes.push_back(&node);
  NameSet results;
  for (const Declaration& output : graph.outputs) results.insert(output.name);
  const Assumptions outside = assumptions_;
  const Expr assumed = VisitAll(nodes, results, frame, blockers);
  assumptions_ = outside;  // What a subgraph assumes need not hold outside it.
  if (!blockers.empty()) throw Blocked(std::move(blockers));

  if (frame.depth == 0) CheckAtOutputs(assumed, frame);
  Outputs outputs;
  for (const Declaration& output : graph.outputs)
    outputs.push_back(frame.Find(output.name).value_or(Datum()));
  return outputs;
}

Expr Walker::VisitAll(SourceNodes nodes, const NameSet& results, Frame& frame, Blockers& blockers) {
  Expr assumed = Bool(true);
  while (!nodes.empty()) {
    try {
      VisitFirst(nodes, frame, blockers);
      nodes = nodes.subspan(1);
    } catch (const OpenRank& open) {
      const size_t built = Lookahead(*this).SettleRank(open.condition, nodes, results, frame, blockers);
      nodes = nodes.subspan(built);
      const auto settled = assumptions_.cases.find(open.condition);
      if (settled != assumptions_.cases.end() && settled->second)
        assumed = assumed && (*settled->second ? open.condition : !open.condition);
    }
  }
  return assumed;
}

void Walker::VisitFirst(SourceNodes nodes, Frame& frame, Blockers& blockers) {
  while (true) {
    try {
      return Visit(*nodes[0], frame, blockers);
    } catch (const OpenBound& open) {
      const std::optional<int64_t> bound = Lookahead(*this).FindBound(open.size, nodes, frame);
      assumptions_.bounds[open.size] = bound;
    }
  }
}

void Walker::Visit(const SourceNode& node, Frame& frame, Blockers& blockers) {
  CountNodes(1);
  const bool ready =
      std::ranges::all_of(node.Uses(), [&](const auto& name) { return frame.Find(name).has_value(); });
  Outputs results;
  const auto build = [&] {
    try {
      const auto own = [&] { return Build(node, frame); };
      results = calls_.Claims(node) ? calls_.Build(node, BindAttributes(node, frame), frame, own) : own();
    } catch (const NeedsConstant& need) {
      throw Blocked({{need.fault(), node.Subject(), need.what(), InputsAmong(need.parameters())}});
    }
    CheckResults(node, results);
    // A trial bound is far above the real one, so it may exceed the limits harmlessly.
    if (!assumptions_.trial_bound) CheckSizes(node, results);
  };
  const bool built = ready && Attempt(node.Subject(), blockers, build);
  if (!built) FindUnsupported(node, *frame.opsets, blockers);
  for (size_t k = 0; k < node.outputs.size(); ++k) {
    if (!node.outputs[k].empty())
      frame.values[node.outputs[k]] = built ? std::optional(results[k]) : std::nullopt;
    if (frame.graph->variables.contains(node.outputs[k])) MakeVariable(frame, node.outputs[k]);
  }
}

Outputs Walker::Build(const SourceNode& node, const Frame& frame) {
  const OriginScope origin({{node.type, node.name}});
  std::vector<Datum> inputs;
  for (const std::string& name : node.inputs)
    inputs.push_back(name.empty() ? Datum() : frame.Find(name).value());
  Frame::Attributes attributes = BindAttributes(node, frame);
  // Nodes may share a name, but the outputs within one graph may not.
  const DrawSite site = frame.site.Inside(Join(node.outputs));

  if (const auto found = source_.functions.find(node.FunctionKey()); found != source_.functions.end()) {
    const SourceFunction& function = found->second;
    const Frame closed{.opsets = &function.opsets};  // A graph among the defaults captures nothing.
    for (const auto& [name, fallback] : function.defaults)
      attributes.emplace(name, Frame::BoundAttribute{&fallback, &closed});
    return Call(
        function.body,
        {.opsets = &function.opsets, .arguments = &attributes, .depth = frame.depth + 1, .site = site},
        inputs);
  }

  const Operator& op = Resolve(node, *frame.opsets);
  if (const Data* text = ConstantText(node, attributes)) return {ConstantDatum(*text)};
  NodeScope scope(*this, node, attributes, frame);
  OnnxNode presented = ForFormula(node, attributes);
  presented.version = static_cast<int>(frame.opsets->at(node.domain));
  presented.inputs = std::move(inputs);
  scope.whole_model = &whole_model;
  scope.site = site;
  scope.assumptions = assumptions_;
  for (const Datum& input : presented.inputs) {
    for (const Value part : input.composite ? input.composite->parts : Values{input.tensor}) {
      if (part.defined()) scope.newest_input = std::max(scope.newest_input, part.node->serial);
    }
  }
  presented.scope = &scope;
  return ApplyOperator(op, std::move(presented));
}

Outputs Walker::Call(const SourceGraph& graph, Frame frame, const std::vector<Datum>& arguments) {
  if (arguments.size() > graph.inputs.size()) {
    Invalid("its body takes ", graph.inputs.size(), " inputs, not ", arguments.size());
  }
  CountNodes(1 + std::ssize(graph.initializers));
  if (frame.depth > kMaxGraphNesting)
    Unsupported("subgraphs and functions nest more than ", kMaxGraphNesting, " deep");
  for (size_t k = 0; k < graph.inputs.size(); ++k) {
    const std::string& name = graph.inputs[k].name;
    if (k < arguments.size()) frame.values[name] = arguments[k];
    if (!graph.initializers.contains(name)) frame.values.try_emplace(name, Datum());
  }
  return Walk(graph, frame);
}

void Walker::FindUnsupported(const SourceNode& node, const Opsets& opsets, Blockers& blockers) {
  if (calls_.Claims(node)) return;
  for (const auto& [name, attribute] : node.attributes) {
    if (!attribute.graph) continue;
    for (const SourceNode& inner : attribute.graph->nodes) FindUnsupported(inner, opsets, blockers);
  }
  const auto function = source_.functions.find(node.FunctionKey());
  if (function == source_.functions.end()) {
    Attempt(node.Subject(), blockers, [&] { Resolve(node, opsets); });
  } else if (searched_functions_.insert(function->first).second) {
    for (const SourceNode& inner : function->second.body.nodes)
      FindUnsupported(inner, function->second.opsets, blockers);
  }
}

void Walker::CountNodes(int64_t nodes) {
  visited_ += nodes;
  if (visited_ <= kMaxModelNodes) return;
  throw Blocked({{Fault::kUnsupported, "graph", Cat("it expands to more than ", kMaxModelNodes, " nodes")}});
}

Strings Walker::InputsAmong(const Values& parameters) const {
  Strings names;
  for (const auto& [parameter, name] : inputs_) {
    if (std::ranges::count(parameters, parameter) > 0) names.push_back(name);
  }
  return names;
}

}  // namespace onnxcc
