// A TFLite subgraph is a list of operators that write numbered tensors, and its variables are written in
// place. The reader gives every written value a name of its own, which makes the graph pure:
//
//   h = VAR_HANDLE "v"                         input  v
//   a = READ_VARIABLE h             becomes    a      = READ_VARIABLE v
//   b = ADD a, x                               b      = ADD a, x
//   ASSIGN_VARIABLE h, b                       next_v = ASSIGN_VARIABLE b, v
//
// The variables that the subgraphs of an IF or a WHILE use become further operands and results of that node.
// What CALL_ONCE assigns is the value after a reset.
#include "import/tflite/reader.h"

#include <algorithm>
#include <set>

#include "import/blockers.h"
#include "import/tflite/file.h"
#include "import/tflite/options.h"
#include "support/hash.h"

namespace onnxcc::tflite {
namespace {

constexpr int64_t kScalesPerOperand = 64;  // That take as long to read.

using TensorNumbers = std::vector<int32_t>;

struct Variable {
  std::string name;
  const Tensor* like = nullptr;  // Gives its type and shape.
  std::string initial;           // A tensor of the main graph, or empty.
};

// What all subgraphs of a model share.
class Context {
 public:
  explicit Context(File& file) : file(file) {}

  // Names are unique in the whole model, so that no subgraph hides one of the graph around it.
  std::string NewName(const std::string& wish) {
    std::string name = wish;
    while (!names_.insert(name).second) name = Cat(wish, "_", ++repeats_[wish]);
    return name;
  }

  // The number of the variable with this key, which is created under a name like `wish`.
  size_t VariableFor(const std::string& key, const std::string& wish) {
    const auto [entry, is_new] = numbers_.try_emplace(key, variables.size());
    if (is_new) variables.push_back({NewName(wish)});
    return entry->second;
  }

  // A subgraph is read again wherever it is called, so a small file could take any time.
  void Count(int64_t operands) {
    constexpr int64_t kOperandsPerNode = 8;
    work_ += std::max(operands, kOperandsPerNode);
    if (work_ > kOperandsPerNode * kMostNodes)
      Unsupported("the model expands to more than ", kMostNodes, " nodes");
  }

  File& file;
  std::vector<Variable> variables;
  std::set<std::string> domains = {"", "tflite"};

 private:
  std::set<std::string> names_;
  std::map<std::string, int64_t> repeats_;
  std::map<std::string, size_t> numbers_;
  int64_t work_ = 0;
};

SourceNode Alias(const std::string& from, const std::string& to) {
  return {.name = to, .type = "Identity", .inputs = {from}, .outputs = {to}};
}

int64_t TakeInt(SourceNode& node, const std::string& name) {
  const auto entry = node.attributes.extract(name);
  return entry ? std::get<int64_t>(entry.mapped().value) : 0;
}

// Reads one use of a subgraph.
class SubgraphReader {
 public:
  SubgraphReader(Context& context, int64_t number, const SubgraphReader* caller)
      : context_(context),
        number_(number),
        subgraph_(TableAt(context.file.model().subgraphs(), number, "subgraph")),
        caller_(caller) {
    context.Count(static_cast<int64_t>(flatbuffers::VectorLength(subgraph_.inputs()) +
                                       flatbuffers::VectorLength(subgraph_.outputs())));
    int depth = 0;
    for (const SubgraphReader* outer = caller; outer != nullptr; outer = outer->caller_, ++depth) {
      if (outer->number_ == number) Invalid("subgraph ", number, " calls itself");
    }
    if (depth > kMostNesting) Unsupported("subgraphs nest more than ", kMostNesting, " deep");
  }

  // `signature` may be null.
  Source ReadMain(const Signature* signature) {
    if (signature != nullptr) Reserve(*signature);
    for (const int32_t input : Numbers(subgraph_.inputs())) {
      if (!values_.contains(input)) graph_.inputs.push_back(Declare(input, Write(input)));
    }
    ReadOperators();
    for (const int32_t output : Numbers(subgraph_.outputs())) AddMainOutput(output);
    Source source;
    for (const auto& [number, value] : variables_) Settle(context_.variables[number], value, source.states);
    source.graph = std::move(graph_);
    return source;
  }

 private:
  // The names of a variable's value on entry to the subgraph, and now.
  struct VariableValue {
    std::string first;
    std::string latest;
  };

  const Tensor& TensorAt(int64_t k) const { return TableAt(subgraph_.tensors(), k, "tensor"); }
  bool IsHandle(int32_t k) const { return k >= 0 && TensorAt(k).type() == TensorType::RESOURCE; }

  std::string StoredName(int32_t k) const {
    const std::string name = flatbuffers::GetString(TensorAt(k).name());
    return name.empty() ? Cat("tensor_", k) : name;
  }

  // The names of the signature are taken first, so that no other tensor gets one.
  void Reserve(const Signature& signature) {
    for (const auto* aliases : {signature.inputs(), signature.outputs()}) {
      for (const tflite::Alias* alias : Tables(aliases)) {
        const std::string name = flatbuffers::GetString(alias->name());
        auto& reserved = aliases == signature.inputs() ? input_names_ : output_names_;
        if (!name.empty()) reserved.emplace(alias->tensor(), context_.NewName(name));
      }
    }
  }

  // Returns what we lack for the tensor, if anything. That is said only once a node uses it, so that the user
  // learns all of it in one run.
  template <typename Work>
  static std::string ObstacleTo(const std::string& name, const Work& work) {
    try {
      InContext(Cat("tensor '", name, "'"), work);
      return "";
    } catch (const Error& error) {
      if (error.fault() != Fault::kUnsupported) throw;
      return error.what();
    }
  }

  void Annotate(const Tensor& tensor, const std::string& name) {
    if (graph_.annotations.contains(name)) return;
    Annotation& annotation = graph_.annotations[name];
    annotation.obstacle = ObstacleTo(name, [&] { annotation = AnnotationOf(tensor); });
    context_.Count(std::ssize(annotation.scales) / kScalesPerOperand);
  }

  Declaration Declare(const Tensor& tensor, const std::string& name) {
    return graph_.declared.emplace_back(
        InContext(Cat("tensor '", name, "'"), [&] { return DeclarationOf(tensor, name); }));
  }
  Declaration Declare(int32_t k, const std::string& name) { return Declare(TensorAt(k), name); }

  // Names the value that is about to be written to a tensor.
  std::string Write(int32_t k) {
    if (k < 0) return "";
    auto reserved = input_names_.extract(k);
    if (!reserved) reserved = output_names_.extract(k);
    const std::string name = reserved ? reserved.mapped() : context_.NewName(StoredName(k));
    Annotate(TensorAt(k), name);
    return (TensorAt(k).is_variable() ? ValueOf(VariableOf(k)).latest : values_[k]) = name;
  }

  std::string Read(int32_t k) {
    if (k < 0) return "";
    const Tensor& tensor = TensorAt(k);
    if (!tensor.is_variable() && !values_.contains(k)) AddConstant(k);
    const std::string name = tensor.is_variable() ? ValueOf(VariableOf(k)).latest : values_[k];
    Annotate(tensor, name);
    return name;
  }

  void AddConstant(int32_t k) {
    const std::string name = Write(k);
    Literal& literal = graph_.initializers[name];
    literal.obstacle = ObstacleTo(name, [&] {
      if (const std::optional<onnxcc::Tensor> data = context_.file.DataOf(TensorAt(k))) {
        literal.data.tensor = *data;
        return;
      }
      const Annotation annotation = AnnotationOf(TensorAt(k));
      if (!annotation.dims || ElementCount(*annotation.dims) > 0)
        Invalid("it is read, but has no data and no operator has written it");
      literal.data.tensor = {annotation.dtype, *annotation.dims};
    });
  }

  // The variable that a tensor is, or that it is a handle of.
  size_t VariableOf(int32_t k) {
    if (const auto handle = handles_.find(k); handle != handles_.end()) return handle->second;
    if (!TensorAt(k).is_variable())
      Invalid("tensor '", StoredName(k), "' is used as a variable, but names none");
    const size_t number = context_.VariableFor(Cat("tensor ", number_, " ", k), StoredName(k));
    context_.variables[number].like = &TensorAt(k);
    return number;
  }

  VariableValue& ValueOf(size_t variable) {
    const auto [entry, is_new] = variables_.try_emplace(variable);
    const std::string& name = context_.variables[variable].name;
    if (is_new)
      entry->second.first = entry->second.latest = caller_ == nullptr ? name : context_.NewName(name);
    return entry->second;
  }

  void ReadOperators() {
    for (const Operator* op : Tables(subgraph_.operators())) {
      const TensorNumbers inputs = Numbers(op->inputs());
      const TensorNumbers outputs = Numbers(op->outputs());
      context_.Count(std::ssize(inputs) + std::ssize(outputs));
      SourceNode node = context_.file.KindOf(*op);
      context_.domains.insert(node.domain);
      node.attributes = node.domain == "tflite" ? BuiltinAttributes(*op)
                                                : CustomAttributes(context_.file.CustomOptionsOf(*op));
      const std::string type = node.QualifiedType();
      if (type == "tflite.VAR_HANDLE") {
        ReadHandle(*op, outputs);
      } else if (type == "tflite.READ_VARIABLE" || type == "tflite.ASSIGN_VARIABLE") {
        ReadAccess(std::move(node), inputs, outputs);
      } else if (type == "tflite.CALL_ONCE") {
        ReadInitializer(TakeInt(node, "subgraph"));
      } else if (type == "tflite.IF") {
        ReadIf(std::move(node), inputs, outputs);
      } else if (type == "tflite.WHILE") {
        ReadCall(std::move(node), {"condition", "body"}, inputs, outputs);
      } else if (type == "tflite.STABLEHLO_COMPOSITE") {
        ReadCall(std::move(node), {"decomposition"}, inputs, outputs);
      } else {
        ReadPlain(std::move(node), inputs, outputs);
      }
    }
  }

  void Add(SourceNode node) {
    if (node.outputs.empty()) return;
    // A converter joins the names of all the layers that it has fused.
    node.name = node.outputs[0].substr(0, node.outputs[0].find(';'));
    graph_.nodes.push_back(std::move(node));
  }

  // The inputs that an operator overwrites. Their new values follow its outputs, and "-1" keeps the place of
  // one that is no variable.
  TensorNumbers Overwritten(const SourceNode& node, const TensorNumbers& inputs) const {
    const auto is_variable = [&](size_t k) {
      return k < inputs.size() && inputs[k] >= 0 && TensorAt(inputs[k]).is_variable();
    };
    static const std::map<std::string, std::vector<size_t>> kStates = {
        {"tflite.SVDF", {4}}, {"tflite.LSTM", {18, 19}}, {"tflite.UNIDIRECTIONAL_SEQUENCE_LSTM", {18, 19}}};
    TensorNumbers overwritten;
    if (const auto states = kStates.find(node.QualifiedType()); states != kStates.end()) {
      for (const size_t k : states->second) overwritten.push_back(is_variable(k) ? inputs[k] : -1);
    }
    for (size_t k = 0; k < inputs.size() && node.domain == "custom"; ++k) {
      if (is_variable(k)) overwritten.push_back(inputs[k]);
    }
    return overwritten;
  }

  void ReadPlain(SourceNode node, const TensorNumbers& inputs, TensorNumbers outputs) {
    for (const int32_t input : inputs) node.inputs.push_back(Read(input));
    std::ranges::copy(Overwritten(node, inputs), std::back_inserter(outputs));
    for (const int32_t output : outputs) {
      node.outputs.push_back(Write(output));
      // Outside code may compute it, and then only the file tells its shape.
      if (output >= 0 && graph_.annotations.at(node.outputs.back()).obstacle.empty())
        Declare(output, node.outputs.back());
    }
    Add(std::move(node));
  }

  void ReadHandle(const Operator& op, const TensorNumbers& outputs) {
    const VarHandle* options = op.options_as_VarHandle();
    if (options == nullptr || outputs.size() != 1) Invalid("a VAR_HANDLE names no variable");
    const std::string name = flatbuffers::GetString(options->name());
    const std::string key =
        Cat("resource ", name.size(), " ", name, flatbuffers::GetString(options->container()));
    handles_[outputs[0]] = context_.VariableFor(key, name.empty() ? "variable" : name);
  }

  void ReadAccess(SourceNode node, const TensorNumbers& inputs, const TensorNumbers& outputs) {
    const bool reads = node.type == "READ_VARIABLE";
    if (inputs.size() != (reads ? 1 : 2) || outputs.size() != (reads ? 1 : 0))
      Invalid("a ", node.type, " has the wrong number of inputs or outputs");
    const size_t number = VariableOf(inputs[0]);
    const int32_t tensor = reads ? outputs[0] : inputs[1];
    if (context_.variables[number].like == nullptr) context_.variables[number].like = &TensorAt(tensor);
    if (!reads) {
      const std::string value = Read(tensor);
      ValueOf(number).latest = value;
      return;
    }
    node.inputs = {ValueOf(number).latest};
    node.outputs = {Write(tensor)};
    Add(std::move(node));
  }

  // Its nodes join this graph, where they fold.
  void ReadInitializer(int64_t subgraph) {
    if (caller_ != nullptr) Unsupported("CALL_ONCE is supported in the main graph only");
    SubgraphReader reader(context_, subgraph, this);
    reader.ReadOperators();
    for (const auto& [number, value] : reader.variables_) {
      if (value.latest != value.first) context_.variables[number].initial = value.latest;
    }
    graph_.initializers.merge(reader.graph_.initializers);
    graph_.annotations.merge(reader.graph_.annotations);
    std::ranges::move(reader.graph_.nodes, std::back_inserter(graph_.nodes));
  }

  // Reads this subgraph as a function of `arguments`, which are tensors of `caller`. Handles are no values,
  // so they are neither among its inputs nor among its outputs.
  void ReadCalled(SubgraphReader& caller, const TensorNumbers& arguments) {
    const TensorNumbers inputs = Numbers(subgraph_.inputs());
    if (inputs.size() != arguments.size())
      Invalid("subgraph ", number_, " takes ", inputs.size(), " inputs, not ", arguments.size());
    for (size_t k = 0; k < inputs.size(); ++k) {
      if (caller.IsHandle(arguments[k])) {
        handles_[inputs[k]] = caller.VariableOf(arguments[k]);
      } else {
        graph_.inputs.push_back({.name = Write(inputs[k])});
      }
    }
    ReadOperators();
    for (const int32_t output : Numbers(subgraph_.outputs())) {
      if (!IsHandle(output)) graph_.outputs.push_back({.name = Read(output)});
    }
  }

  // Gives `node` its inputs, its outputs, and a graph in place of each attribute that numbers a subgraph.
  SourceNode Called(SourceNode node, const Strings& attributes, const TensorNumbers& arguments,
                    const TensorNumbers& outputs) {
    std::vector<SubgraphReader> readers;
    std::set<size_t> used;
    std::set<size_t> assigned;
    for (const std::string& attribute : attributes) {
      readers.emplace_back(context_, TakeInt(node, attribute), this).ReadCalled(*this, arguments);
      for (const auto& [number, value] : readers.back().variables_) {
        used.insert(number);
        if (value.latest != value.first) assigned.insert(number);
      }
    }
    for (size_t k = 0; k < readers.size(); ++k) {
      SourceGraph& graph = readers[k].graph_;
      for (const size_t number : used) {
        graph.inputs.push_back({.name = readers[k].ValueOf(number).first});
        graph.outputs.push_back({.name = readers[k].ValueOf(number).latest});
      }
      node.attributes[attributes[k]].graph = std::make_shared<SourceGraph>(std::move(graph));
    }
    for (const int32_t argument : arguments) {
      if (!IsHandle(argument)) node.inputs.push_back(Read(argument));
    }
    for (size_t k = 0; k < outputs.size(); ++k) {
      if (!IsHandle(outputs[k])) {
        node.outputs.push_back(Write(outputs[k]));
      } else if (node.type == "WHILE" && k < arguments.size()) {
        handles_[outputs[k]] = VariableOf(arguments[k]);
      }
    }
    for (const size_t number : used) {
      std::string& latest = ValueOf(number).latest;
      node.inputs.push_back(latest);
      node.outputs.push_back(context_.NewName(context_.variables[number].name));
      if (assigned.contains(number)) latest = node.outputs.back();
    }
    return node;
  }

  void ReadCall(SourceNode node, const Strings& attributes, const TensorNumbers& inputs,
                const TensorNumbers& outputs) {
    Add(Called(std::move(node), attributes, inputs, outputs));
  }

  // As in ONNX, the branches take no inputs but use the names around them.
  void ReadIf(SourceNode node, const TensorNumbers& inputs, const TensorNumbers& outputs) {
    if (inputs.empty()) Invalid("an IF has no condition");
    const std::string condition = Read(inputs[0]);
    node =
        Called(std::move(node), {"then_branch", "else_branch"}, {inputs.begin() + 1, inputs.end()}, outputs);
    for (const char* attribute : {"then_branch", "else_branch"}) {
      SourceGraph& branch = *node.attributes.at(attribute).graph;
      for (size_t k = 0; k < branch.inputs.size(); ++k)
        branch.nodes.push_back(Alias(node.inputs[k], branch.inputs[k].name));
      branch.inputs.clear();
    }
    node.inputs = {condition};
    Add(std::move(node));
  }

  // An output that is an input too, or is listed twice, needs a second name.
  void AddMainOutput(int32_t k) {
    const Tensor& tensor = TensorAt(k);
    std::string name = Read(k);
    if (std::ranges::count(graph_.inputs, name, &Declaration::name) > 0 ||
        std::ranges::count(graph_.outputs, name, &Declaration::name) > 0 || tensor.is_variable()) {
      const auto reserved = output_names_.extract(k);
      const std::string copy = reserved ? reserved.mapped() : context_.NewName(name);
      graph_.nodes.push_back(Alias(std::exchange(name, copy), copy));
      Annotate(tensor, name);
    }
    Declaration& output = graph_.outputs.emplace_back(Declaration{.name = name});
    if (graph_.annotations.at(name).obstacle.empty()) output = Declare(tensor, name);
    if (flatbuffers::VectorLength(tensor.dims()) == 0 && !tensor.has_rank()) output.dims.reset();
  }

  // A variable that only CALL_ONCE assigns is a constant. The others are state.
  void Settle(const Variable& variable, const VariableValue& value, std::vector<SourceState>& states) {
    if (value.latest == value.first && !variable.initial.empty()) {
      graph_.nodes.push_back(Alias(variable.initial, value.first));
      return;
    }
    const std::string after = context_.NewName("next_" + value.first);
    Declaration& input = graph_.inputs.emplace_back(Declare(*variable.like, value.first));
    for (size_t axis = 0; input.dims && axis < input.dims->size(); ++axis) {
      DeclaredDim& dim = (*input.dims)[axis];
      if (dim.usual_size) dim = {dim.usual_size};
    }
    for (const std::string& name : {value.first, after}) Annotate(*variable.like, name);
    Add({.domain = "tflite",
         .type = "ASSIGN_VARIABLE",
         .inputs = {value.latest, value.first, variable.initial},
         .outputs = {after}});
    states.push_back({value.first, after, variable.initial});
  }

  Context& context_;
  int64_t number_;
  const Subgraph& subgraph_;
  const SubgraphReader* caller_;
  SourceGraph graph_;
  std::map<int32_t, std::string> values_;  // The latest of each tensor that is no variable.
  std::map<int32_t, size_t> handles_;
  std::map<size_t, VariableValue> variables_;
  std::map<int32_t, std::string> input_names_;  // From the signature, until they are used.
  std::map<int32_t, std::string> output_names_;
};

}  // namespace

Source Read(const std::filesystem::path& path) {
  File file(path);
  // Like TFLite Micro, we run the first subgraph.
  const std::vector<const Signature*> signatures = Tables(file.model().signatures());
  const auto first = std::ranges::find(signatures, 0, &Signature::subgraph);
  Context context(file);
  Source source = SubgraphReader(context, 0, nullptr).ReadMain(first == signatures.end() ? nullptr : *first);
  for (const std::string& domain : context.domains) source.opsets[domain] = domain.empty() ? kNewestOpset : 1;
  for (const Signature* other : signatures) {
    if (other->subgraph() == 0) continue;
    source.notes.push_back(Cat("the signature '", flatbuffers::GetString(other->key()),
                               "' is left out: only the first subgraph is compiled"));
  }
  source.hash = HexHash(file.bytes());
  return source;
}

}  // namespace onnxcc::tflite
