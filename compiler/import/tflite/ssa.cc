#include "import/tflite/ssa.h"

#include "import/blockers.h"

namespace onnxcc::tflite {
namespace {

// Reading this many scales counts as much work as one operand.
constexpr int64_t kScalesPerOperand = 64;

// Runs `work`, and returns why the tensor is unsupported, or else the empty string. That is reported only
// once a node uses the tensor, so that the user learns all blockers in one run.
template <typename Work>
std::string ObstacleTo(const std::string& name, const Work& work) {
  try {
    InContext(Cat("tensor '", name, "'"), work);
    return "";
  } catch (const Error& error) {
    if (error.fault() != Fault::kUnsupported) throw;
    return error.what();
  }
}

}  // namespace

SourceNode IdentityNode(const std::string& from, const std::string& to) {
  return {.name = to, .type = "Identity", .inputs = {from}, .outputs = {to}};
}

SsaBuilder::SsaBuilder(Context& context, int64_t number, const SsaBuilder* caller)
    : context(context),
      number(number),
      subgraph(TableAt(context.file.model().subgraphs(), number, "subgraph")),
      caller_(caller) {
  context.CountWork(static_cast<int64_t>(flatbuffers::VectorLength(subgraph.inputs()) +
                                         flatbuffers::VectorLength(subgraph.outputs())));
  int depth = 0;
  for (const SsaBuilder* outer = caller; outer != nullptr; outer = outer->caller_, ++depth) {
    if (outer->number == number) Invalid("subgraph ", number, " calls itself");
  }
  if (depth > kMaxGraphNesting) Unsupported("subgraphs nest more than ", kMaxGraphNesting, " deep");
}

std::string SsaBuilder::Read(int32_t k) {
  if (k < 0) return "";
  const Tensor& tensor = TensorAt(k);
  if (!tensor.is_variable() && !IsWritten(k)) AddConstant(k);
  const std::string name = tensor.is_variable() ? VersionsOf(VariableOf(k)).latest : latest_[k];
  Annotate(tensor, name);
  return name;
}

std::string SsaBuilder::Write(int32_t k) {
  if (k < 0) return "";
  auto reserved = reserved_inputs_.extract(k);
  if (!reserved) reserved = reserved_outputs_.extract(k);
  const std::string name = reserved ? reserved.mapped() : context.NewName(StoredName(k));
  Annotate(TensorAt(k), name);
  std::string& latest = TensorAt(k).is_variable() ? VersionsOf(VariableOf(k)).latest : latest_[k];
  latest = name;
  return name;
}

void SsaBuilder::Add(SourceNode node) {
  if (node.outputs.empty()) return;
  // A converter joins the names of all the layers that it has fused with semicolons.
  node.name = node.outputs[0].substr(0, node.outputs[0].find(';'));
  graph.nodes.push_back(std::move(node));
}

void SsaBuilder::Reserve(const Signature& signature) {
  const auto reserve = [&](const std::vector<const Alias*>& aliases,
                           std::map<int32_t, std::string>& reserved) {
    for (const Alias* alias : aliases) {
      const std::string name = flatbuffers::GetString(alias->name());
      if (!name.empty()) reserved.emplace(alias->tensor(), context.NewName(name));
    }
  };
  reserve(Tables(signature.inputs()), reserved_inputs_);
  reserve(Tables(signature.outputs()), reserved_outputs_);
}

std::string SsaBuilder::NameForCopy(int32_t k, const std::string& name) {
  const auto reserved = reserved_outputs_.extract(k);
  return reserved ? reserved.mapped() : context.NewName(name);
}

void SsaBuilder::Annotate(const Tensor& tensor, const std::string& name) {
  if (graph.annotations.contains(name)) return;
  Annotation& annotation = graph.annotations[name];
  annotation.obstacle = ObstacleTo(name, [&] { annotation = AnnotationOf(tensor); });
  context.CountWork(std::ssize(annotation.scales) / kScalesPerOperand);
}

Declaration SsaBuilder::Declare(const Tensor& tensor, const std::string& name) {
  return graph.declared.emplace_back(
      InContext(Cat("tensor '", name, "'"), [&] { return DeclarationOf(tensor, name); }));
}

size_t SsaBuilder::VariableOf(int32_t k) {
  if (const auto handle = handles_.find(k); handle != handles_.end()) return handle->second;
  if (!TensorAt(k).is_variable())
    Invalid("tensor '", StoredName(k), "' is used as a variable, but names none");
  const size_t variable = context.VariableFor(Cat("tensor ", number, " ", k), StoredName(k));
  context.variables[variable].like = &TensorAt(k);
  return variable;
}

SsaBuilder::Versions& SsaBuilder::VersionsOf(size_t variable) {
  const auto [entry, is_new] = variables_.try_emplace(variable);
  const std::string& name = context.variables[variable].name;
  if (is_new) entry->second.first = entry->second.latest = is_main() ? name : context.NewName(name);
  return entry->second;
}

std::string SsaBuilder::StoredName(int32_t k) const {
  const std::string name = flatbuffers::GetString(TensorAt(k).name());
  return name.empty() ? Cat("tensor_", k) : name;
}

void SsaBuilder::AddConstant(int32_t k) {
  const std::string name = Write(k);
  Literal& literal = graph.initializers[name];
  literal.obstacle = ObstacleTo(name, [&] {
    if (const std::optional<onnxcc::Tensor> data = context.file.DataOf(TensorAt(k))) {
      literal.data.tensor = *data;
      return;
    }
    // Only a tensor without elements needs no data.
    const Annotation annotation = AnnotationOf(TensorAt(k));
    if (!annotation.dims || ElementCount(*annotation.dims) > 0)
      Invalid("it is read, but has no data and no operator has written it");
    literal.data.tensor = {annotation.dtype, *annotation.dims};
  });
}

}  // namespace onnxcc::tflite
