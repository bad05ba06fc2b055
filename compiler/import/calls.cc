#include "import/calls.h"

#include <algorithm>
#include <set>

#include "ir/builder.h"
#include "ops/algebra.h"
#include "support/spelling.h"

namespace onnxcc {
namespace {

// The planner gives a block of this size all the alignment that the arena has.
constexpr int64_t kMinScratchBytes = 256;

Value PassedTensor(const Datum& datum, const std::string& name) {
  if (!datum.tensor.defined() || Bits(datum.tensor.dtype()) < 8)
    Unsupported("'", name,
                "' cannot be passed to outside code, which takes numeric tensors of 8 bits or more");
  return datum.tensor;
}

// The size of a named dimension, from any tensor that is already built and is declared with it.
std::optional<Expr> DimensionNamed(const std::string& name, const Frame* frame) {
  for (; frame != nullptr && frame->graph != nullptr && !name.empty(); frame = frame->outer) {
    for (const Declaration& declared : frame->graph->declared) {
      const auto found = frame->values.find(declared.name);
      const Value tensor = found == frame->values.end() ? Value() : found->second.value_or(Datum()).tensor;
      if (!tensor.defined() || !declared.dims || std::ssize(*declared.dims) != tensor.rank()) continue;
      const auto dim = std::ranges::find(*declared.dims, name, &DeclaredDim::name);
      if (dim != declared.dims->end()) return tensor.dim(dim - declared.dims->begin());
    }
  }
  return std::nullopt;
}

std::optional<TensorType> DeclaredType(const std::string& name, const Frame& frame) {
  for (const Declaration& declared : frame.graph->declared) {
    if (declared.name != name || declared.kind() != Data::kTensor || !declared.HasElementType() ||
        !declared.dims)
      continue;
    TensorType type{ElementType(declared.element_type)};
    for (const DeclaredDim& dim : *declared.dims) {
      if (const auto size = dim.size ? Expr(*dim.size) : DimensionNamed(dim.name, &frame))
        type.shape.push_back(*size);
    }
    if (type.shape.size() == declared.dims->size()) return type;
  }
  return std::nullopt;
}

// The type of an output of a custom operator for which we have no formula.
TensorType OutputType(const SourceNode& node, const std::string& name, const CustomOperator& custom,
                      const Frame& frame) {
  if (custom.like) {
    if (*custom.like >= node.inputs.size() || node.inputs[*custom.like].empty())
      Fail(Fault::kUsage, "--custom-op: like=", *custom.like, " names no input of it; they count from 0");
    return TypeOf(PassedTensor(frame.Find(node.inputs[*custom.like]).value(), node.inputs[*custom.like]));
  }
  const std::optional<TensorType> type = DeclaredType(name, frame);
  if (!type) {
    Unsupported("the type and shape of its output '", name, "' are not declared\n  give them in the model's ",
                "value_info, or if they are those of its first input, add ,like=0 to --custom-op");
  }
  if (Bits(type->dtype) < 8) Unsupported("outside code cannot return '", name, "', which is ", type->dtype);
  CheckSize(type->shape);
  return *type;
}

// A graph of this one node, in which references to a function's attributes are resolved.
SourceGraph GraphOf(SourceNode node, const Frame::Attributes& attributes) {
  node.attributes.clear();
  for (const auto& [name, bound] : attributes) node.attributes.emplace(name, *bound.attribute);
  SourceGraph graph;
  for (const std::string& name : node.inputs) {
    if (!name.empty() && !std::ranges::count(graph.inputs, name, &Declaration::name))
      graph.inputs.push_back({.name = name});
  }
  graph.nodes.push_back(std::move(node));
  return graph;
}

void CollectNames(const SourceGraph& graph, std::set<std::string>& operators, std::set<std::string>& nodes) {
  for (const SourceNode& node : graph.nodes) {
    operators.insert({node.type, node.QualifiedType()});
    nodes.insert(node.name);
    for (const auto& [name, attribute] : node.attributes) {
      if (attribute.graph) CollectNames(*attribute.graph, operators, nodes);
    }
  }
}

}  // namespace

const Edge& Site::EdgeOf(const std::string& name) const {
  const auto input = std::ranges::find(inputs, name, &Edge::name);
  return input != inputs.end() ? *input : *std::ranges::find(outputs, name, &Edge::name);
}

std::string Site::Size(const Expr& size) {
  if (size.AsInt()) return Cat(size.payload());
  if (!std::ranges::count(sizes, size)) sizes.push_back(size);
  return Cat("input", inputs.size(), "[", std::ranges::find(sizes, size) - sizes.begin(), "]");
}

// An option that names the node wins over one that names its operator. Among equals the last one wins.
const CustomOperator* CallBuilder::CustomFor(const SourceNode& node) const {
  const CustomOperator* found = nullptr;
  for (const std::string& name : {node.type, node.QualifiedType(), node.name}) {
    for (const auto& custom : options_.custom_operators) {
      if (custom->name == name) found = custom.get();
    }
  }
  return found;
}

Outputs CallBuilder::Build(const SourceNode& node, const Frame::Attributes& attributes, const Frame& frame,
                           const std::function<Outputs()>& own) {
  const Region* region = node.region ? &regions_[*node.region] : nullptr;
  const CustomOperator* custom = region ? nullptr : CustomFor(node);
  Outputs ours;
  try {
    ours = own();
  } catch (const Error& error) {
    if (region || error.fault() != Fault::kUnsupported) throw;
  }
  if (prefers_formulas_ && !ours.empty()) return ours;

  Site site{.region = {.graph = region ? region->body : GraphOf(node, attributes),
                       .opsets = *frame.opsets,
                       .ir_version = source_.ir_version},
            .number = region ? region->number : 0};
  for (size_t k = 0; k < node.outputs.size(); ++k) {
    const std::string& name = node.outputs[k];
    if (name.empty()) continue;
    site.outputs.push_back({.name = name,
                            .type = k < ours.size() ? TypeOf(PassedTensor(ours[k], name))
                                                    : OutputType(node, name, *custom, frame)});
  }
  const Layout layout = region && region->backend->channels_last ? Layout::kChannelsLast : Layout::kAsInModel;
  const Values results = Call(std::move(site), region ? region->backend->bind : custom->bind, layout, frame);
  Outputs outputs;
  for (size_t next = 0; const std::string& name : node.outputs)
    outputs.push_back(name.empty() ? Datum() : results[next++]);
  return outputs;
}

// Adds the CallOp, between the transposes that `layout` needs. `site` has its region and the types of its
// outputs.
Values CallBuilder::Call(Site site, const std::function<Glue(Site&)>& bind, Layout layout,
                         const Frame& frame) {
  const auto complete = [&](Edge& edge, std::string pointer) {
    edge.pointer = std::move(pointer);
    const int64_t rank = std::ssize(edge.type.shape);
    edge.order = layout == Layout::kChannelsLast && rank == 4 ? Ints{0, 2, 3, 1} : Iota(0, rank);
    edge.type.shape = Permuted(edge.type.shape, edge.order);
  };
  const OriginScope unnamed({});  // The transposes vanish into their neighbours, whose names should stand.
  Values inputs;
  for (const Declaration& input : site.region.graph.inputs) {
    const Value tensor = PassedTensor(frame.Find(input.name).value(), input.name);
    complete(site.inputs.emplace_back(Edge{.name = input.name, .type = TypeOf(tensor)}),
             Cat("input", inputs.size()));
    inputs.push_back(Transpose(tensor, site.inputs.back().order));
  }
  std::vector<TensorType> types;
  for (Edge& output : site.outputs) {
    complete(output, Cat("output", types.size()));
    types.push_back(output.type);
  }

  const std::string function = Register(bind(site));
  outside_.files.merge(site.files);
  if (!site.sizes.empty()) inputs.push_back(VectorOf(site.sizes));
  Origins origins;
  for (const SourceNode& node : site.region.graph.nodes) origins.push_back({node.type, node.name});
  Values results;
  {
    const OriginScope named(origins);
    const int64_t scratch = site.scratch_bytes > 0 ? std::max(site.scratch_bytes, kMinScratchBytes) : 0;
    results = AddNode(CallOp{function, scratch}, inputs, types).values();
  }
  for (size_t k = 0; k < results.size(); ++k)
    results[k] = Transpose(results[k], Inverse(site.outputs[k].order));
  return results;
}

// Returns the name under which a CallOp finds `glue`. Calls with the same glue share it.
std::string CallBuilder::Register(Glue glue) {
  for (const auto& [name, other] : outside_.glue) {
    if (other.function != glue.function) continue;
    if (other.declaration != glue.declaration) {
      Unsupported(
          "it needs another prototype of ", glue.function, " than an earlier node: their element types, ",
          "inputs or attributes differ\n  give it a function of its own with --custom-op NODE,call=FUNCTION");
    }
    if (other.body == glue.body) return name;
  }
  const std::string name = Cat(glue.function, "#", outside_.glue.size());
  return outside_.glue.emplace(name, std::move(glue)).first->first;
}

void CheckCustomOperators(const Source& source, const ImportOptions& options) {
  std::set<std::string> operators;
  std::set<std::string> nodes;
  CollectNames(source.graph, operators, nodes);
  for (const auto& [key, function] : source.functions) CollectNames(function.body, operators, nodes);
  for (const auto& custom : options.custom_operators) {
    if (operators.contains(custom->name) || nodes.contains(custom->name)) continue;
    Fail(Fault::kUsage, "--custom-op: there is no operator or node '", custom->name, "'",
         DidYouMean(custom->name, {operators.begin(), operators.end()}));
  }
}

}  // namespace onnxcc
