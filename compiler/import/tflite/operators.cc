#include "import/tflite/operators.h"

#include <algorithm>
#include <set>

#include "import/tflite/options.h"

namespace onnxcc::tflite {
namespace {

using TensorNumbers = std::vector<int32_t>;

// The inputs that an operator overwrites. Their new values follow the node's outputs. kNoTensor keeps the
// place of a recurrent state that is no variable.
TensorNumbers OverwrittenInputs(const SsaBuilder& ssa, const SourceNode& node, const TensorNumbers& inputs) {
  const auto is_variable = [&](size_t k) {
    return k < inputs.size() && inputs[k] >= 0 && ssa.TensorAt(inputs[k]).is_variable();
  };
  static const std::map<std::string, std::vector<size_t>> kStates = {
      {"tflite.SVDF", {4}}, {"tflite.LSTM", {18, 19}}, {"tflite.UNIDIRECTIONAL_SEQUENCE_LSTM", {18, 19}}};
  TensorNumbers overwritten;
  if (const auto states = kStates.find(node.QualifiedType()); states != kStates.end()) {
    for (const size_t k : states->second) overwritten.push_back(is_variable(k) ? inputs[k] : kNoTensor);
  }
  // A custom operator may write any variable that it is given.
  for (size_t k = 0; k < inputs.size() && node.domain == "custom"; ++k) {
    if (is_variable(k)) overwritten.push_back(inputs[k]);
  }
  return overwritten;
}

void ReadPlain(SsaBuilder& ssa, SourceNode node, const TensorNumbers& inputs, TensorNumbers outputs) {
  for (const int32_t input : inputs) node.inputs.push_back(ssa.Read(input));
  std::ranges::copy(OverwrittenInputs(ssa, node, inputs), std::back_inserter(outputs));
  for (const int32_t output : outputs) {
    const std::string& name = node.outputs.emplace_back(ssa.Write(output));
    // Outside code may compute it, and then only the file tells its shape.
    if (output >= 0 && ssa.graph.annotations.at(name).obstacle.empty())
      ssa.Declare(ssa.TensorAt(output), name);
  }
  ssa.Add(std::move(node));
}

// Variables.

void ReadVarHandle(SsaBuilder& ssa, const Operator& op, const TensorNumbers& outputs) {
  const VarHandle* options = op.options_as_VarHandle();
  if (options == nullptr || outputs.size() != 1) Invalid("a VAR_HANDLE names no variable");
  const std::string name = flatbuffers::GetString(options->name());
  const std::string key =
      Cat("resource ", name.size(), " ", name, flatbuffers::GetString(options->container()));
  ssa.BindHandle(outputs[0], ssa.context.VariableFor(key, name.empty() ? "variable" : name));
}

// Reads a READ_VARIABLE or an ASSIGN_VARIABLE. The first access gives the variable its type.
void ReadAccess(SsaBuilder& ssa, SourceNode node, const TensorNumbers& inputs, const TensorNumbers& outputs) {
  const bool reads = node.type == "READ_VARIABLE";
  const bool is_well_formed =
      reads ? inputs.size() == 1 && outputs.size() == 1 : inputs.size() == 2 && outputs.empty();
  if (!is_well_formed) Invalid("a ", node.type, " has the wrong number of inputs or outputs");
  const size_t variable = ssa.VariableOf(inputs[0]);
  const int32_t tensor = reads ? outputs[0] : inputs[1];
  if (ssa.context.variables[variable].like == nullptr)
    ssa.context.variables[variable].like = &ssa.TensorAt(tensor);
  if (!reads) {
    const std::string value = ssa.Read(tensor);
    ssa.VersionsOf(variable).latest = value;
    return;
  }
  node.inputs = {ssa.VersionsOf(variable).latest};
  node.outputs = {ssa.Write(tensor)};
  ssa.Add(std::move(node));
}

// What the subgraph of a CALL_ONCE assigns is the value after a reset. Its nodes join the main graph, where
// they fold to constants.
void ReadCallOnce(SsaBuilder& ssa, int64_t subgraph) {
  if (!ssa.is_main()) Unsupported("CALL_ONCE is supported in the main graph only");
  SsaBuilder once(ssa.context, subgraph, &ssa);
  ReadOperators(once);
  for (const auto& [variable, versions] : once.used_variables()) {
    if (versions.WasAssigned()) ssa.context.variables[variable].initial = versions.latest;
  }
  ssa.graph.initializers.merge(once.graph.initializers);
  ssa.graph.annotations.merge(once.graph.annotations);
  std::ranges::move(once.graph.nodes, std::back_inserter(ssa.graph.nodes));
}

// Control flow.

// Removes the attribute that numbers a subgraph, and returns that number. The format leaves out a zero.
int64_t TakeSubgraphNumber(SourceNode& node, const std::string& attribute) {
  const auto entry = node.attributes.extract(attribute);
  return entry ? std::get<int64_t>(entry.mapped().value) : 0;
}

// Reads a subgraph as a function of `arguments`, which are tensors of `caller`. Handles are no values, so
// they are neither among its inputs nor among its outputs.
SsaBuilder ReadCallee(SsaBuilder& caller, int64_t subgraph, const TensorNumbers& arguments) {
  SsaBuilder callee(caller.context, subgraph, &caller);
  const TensorNumbers inputs = Numbers(callee.subgraph.inputs());
  if (inputs.size() != arguments.size())
    Invalid("subgraph ", subgraph, " takes ", inputs.size(), " inputs, not ", arguments.size());
  for (size_t k = 0; k < inputs.size(); ++k) {
    if (caller.IsHandle(arguments[k])) {
      callee.BindHandle(inputs[k], caller.VariableOf(arguments[k]));
    } else {
      callee.graph.inputs.push_back({.name = callee.Write(inputs[k])});
    }
  }
  ReadOperators(callee);
  for (const int32_t output : Numbers(callee.subgraph.outputs())) {
    if (!callee.IsHandle(output)) callee.graph.outputs.push_back({.name = callee.Read(output)});
  }
  return callee;
}

// Gives `node` its inputs, its outputs, and a graph in place of each of `attributes`, which number subgraphs.
// Every variable that any of those uses is passed through all of them, after the ordinary values.
SourceNode WithCallees(SsaBuilder& ssa, SourceNode node, const Strings& attributes,
                       const TensorNumbers& arguments, const TensorNumbers& outputs) {
  std::vector<SsaBuilder> callees;
  std::set<size_t> used;
  std::set<size_t> assigned;
  for (const std::string& attribute : attributes) {
    callees.push_back(ReadCallee(ssa, TakeSubgraphNumber(node, attribute), arguments));
    for (const auto& [variable, versions] : callees.back().used_variables()) {
      used.insert(variable);
      if (versions.WasAssigned()) assigned.insert(variable);
    }
  }
  for (size_t k = 0; k < callees.size(); ++k) {
    SourceGraph& graph = callees[k].graph;
    for (const size_t variable : used) {
      graph.inputs.push_back({.name = callees[k].VersionsOf(variable).first});
      graph.outputs.push_back({.name = callees[k].VersionsOf(variable).latest});
    }
    node.attributes[attributes[k]].graph = std::make_shared<SourceGraph>(std::move(graph));
  }
  for (const int32_t argument : arguments) {
    if (!ssa.IsHandle(argument)) node.inputs.push_back(ssa.Read(argument));
  }
  for (size_t k = 0; k < outputs.size(); ++k) {
    if (!ssa.IsHandle(outputs[k])) {
      node.outputs.push_back(ssa.Write(outputs[k]));
    } else if (node.type == "WHILE" && k < arguments.size()) {
      ssa.BindHandle(outputs[k], ssa.VariableOf(arguments[k]));
    }
  }
  for (const size_t variable : used) {
    std::string& latest = ssa.VersionsOf(variable).latest;
    node.inputs.push_back(latest);
    node.outputs.push_back(ssa.context.NewName(ssa.context.variables[variable].name));
    if (assigned.contains(variable)) latest = node.outputs.back();
  }
  return node;
}

// As in ONNX, the branches take no inputs but capture the names around them.
void ReadIf(SsaBuilder& ssa, SourceNode node, const TensorNumbers& inputs, const TensorNumbers& outputs) {
  if (inputs.empty()) Invalid("an IF has no condition");
  const std::string condition = ssa.Read(inputs[0]);
  const Strings branches = {"then_branch", "else_branch"};
  node = WithCallees(ssa, std::move(node), branches, {inputs.begin() + 1, inputs.end()}, outputs);
  for (const std::string& attribute : branches) {
    SourceGraph& branch = *node.attributes.at(attribute).graph;
    for (size_t k = 0; k < branch.inputs.size(); ++k)
      branch.nodes.push_back(IdentityNode(node.inputs[k], branch.inputs[k].name));
    branch.inputs.clear();
  }
  node.inputs = {condition};
  ssa.Add(std::move(node));
}

}  // namespace

void ReadOperators(SsaBuilder& ssa) {
  const File& file = ssa.context.file;
  for (const Operator* op : Tables(ssa.subgraph.operators())) {
    const TensorNumbers inputs = Numbers(op->inputs());
    const TensorNumbers outputs = Numbers(op->outputs());
    ssa.context.CountWork(std::ssize(inputs) + std::ssize(outputs));
    SourceNode node = file.KindOf(*op);
    ssa.context.domains.insert(node.domain);
    node.attributes =
        node.domain == "tflite" ? BuiltinAttributes(*op) : CustomAttributes(file.CustomOptionsOf(*op));
    const std::string type = node.QualifiedType();
    if (type == "tflite.VAR_HANDLE") {
      ReadVarHandle(ssa, *op, outputs);
    } else if (type == "tflite.READ_VARIABLE" || type == "tflite.ASSIGN_VARIABLE") {
      ReadAccess(ssa, std::move(node), inputs, outputs);
    } else if (type == "tflite.CALL_ONCE") {
      ReadCallOnce(ssa, TakeSubgraphNumber(node, "subgraph"));
    } else if (type == "tflite.IF") {
      ReadIf(ssa, std::move(node), inputs, outputs);
    } else if (type == "tflite.WHILE") {
      ssa.Add(WithCallees(ssa, std::move(node), {"condition", "body"}, inputs, outputs));
    } else if (type == "tflite.STABLEHLO_COMPOSITE") {
      ssa.Add(WithCallees(ssa, std::move(node), {"decomposition"}, inputs, outputs));
    } else {
      ReadPlain(ssa, std::move(node), inputs, outputs);
    }
  }
}

}  // namespace onnxcc::tflite
