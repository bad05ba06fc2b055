#include "import/port_lists.h"

#include <algorithm>
#include <array>

#include "ops/form.h"
#include "support/text.h"

namespace onnxcc {
namespace {

// Element k of the output of these operators stands for the same thing as element k of their first input.
constexpr auto kPassing = std::to_array<std::string_view>(
    {"Cast", "Flatten", "Identity", "Reshape", "Softmax", "Squeeze", "Unsqueeze", "ai.onnx.ml.Normalizer"});

PortList ListOf(const Ints& numbers) {
  PortList list;
  for (const int64_t number : numbers) list.items.push_back(Cat(number));
  return list;
}

// The first list of integers or strings among the attributes whose names have one of these `starts`.
std::optional<PortList> AttributeList(const SourceNode& node,
                                      std::initializer_list<std::string_view> starts) {
  for (const auto& entry : node.attributes) {
    const auto is_start = [&](std::string_view start) { return entry.first.starts_with(start); };
    if (node.domain != "ai.onnx.ml" || std::ranges::none_of(starts, is_start)) continue;
    if (const auto* texts = std::get_if<Strings>(&entry.second.value); texts && !texts->empty())
      return PortList{.items = *texts, .is_text = true};
    if (const auto* numbers = std::get_if<Ints>(&entry.second.value); numbers && !numbers->empty())
      return ListOf(*numbers);
  }
  return std::nullopt;
}

bool GathersColumns(const SourceNode& node) {
  const auto axis = node.attributes.find("axis");
  const auto* number = axis == node.attributes.end() ? nullptr : std::get_if<int64_t>(&axis->second.value);
  return node.type == "Gather" && number != nullptr && std::abs(*number) == 1;
}

class ListFinder {
 public:
  explicit ListFinder(const SourceGraph& graph) : graph_(graph) {
    for (const SourceNode& node : graph.nodes) {
      for (const std::string& output : node.outputs) producers_[output] = &node;
    }
  }

  // Follows `name` back through the passing operators.
  std::string Origin(std::string name) const {
    for (const SourceNode* node = ProducerOf(name);
         node && std::ranges::count(kPassing, node->QualifiedType()); node = ProducerOf(name)) {
      name = node->inputs[0];
    }
    return name;
  }

  std::optional<PortList> LabelsOf(const std::string& output) const {
    const SourceNode* node = ProducerOf(Origin(output));
    if (node == nullptr) return std::nullopt;
    // A neural network keeps its labels in a constant, which it indexes with its best class.
    const Data* table = node->type == "ArrayFeatureExtractor" ? ConstantNamed(node->inputs[0]) : nullptr;
    if (table && table->kind == Data::kStrings) return PortList{.items = table->strings, .is_text = true};
    if (table && IsInteger(table->tensor.dtype())) return ListOf(table->tensor.ToInts());
    return AttributeList(*node, {"classlabels_"});
  }

  // The tensor that an encoder reads, and which column of it if that is only one.
  std::pair<std::string, std::optional<int64_t>> ColumnRead(const SourceNode& encoder) const {
    const std::string origin = Origin(encoder.inputs[0]);
    const SourceNode* node = ProducerOf(origin);
    const bool picks =
        node && node->inputs.size() == 2 && (node->type == "ArrayFeatureExtractor" || GathersColumns(*node));
    const Data* column = picks ? ConstantNamed(node->inputs[1]) : nullptr;
    if (!column || column->tensor.size() != 1 || column->tensor.Int(0) < 0) return {origin, std::nullopt};
    return {Origin(node->inputs[0]), column->tensor.Int(0)};
  }

 private:
  const SourceNode* ProducerOf(const std::string& name) const {
    const auto found = producers_.find(name);
    return found == producers_.end() || found->second->inputs.empty() ? nullptr : found->second;
  }

  const Data* ConstantNamed(const std::string& name) const {
    const auto found = graph_.initializers.find(name);
    return found == graph_.initializers.end() || !found->second.obstacle.empty() ? nullptr
                                                                                 : &found->second.data;
  }

  const SourceGraph& graph_;
  std::map<std::string, const SourceNode*> producers_;
};

void AddList(Port& port, std::string name, std::string meaning, PortList list) {
  if (list.items.empty() || std::ranges::count(port.lists, name, &PortList::name)) return;
  list.name = std::move(name);
  list.meaning = std::move(meaning);
  port.lists.push_back(std::move(list));
}

// The values that an encoder knows, or the keys of a DictVectorizer.
std::optional<PortList> VocabularyOf(const SourceNode& node) {
  if (node.type == "DictVectorizer") return AttributeList(node, {"string_vocabulary", "int64_vocabulary"});
  std::optional<PortList> list = AttributeList(node, {"cats_strings", "keys_"});
  if (!list) list = AttributeList(node, {"cats_int64s"});
  // A LabelEncoder of one key is how an imputer finds what is missing.
  if (list && node.type == "LabelEncoder" && list->items.size() == 1) return std::nullopt;
  return list;
}

// Lists the vocabulary of `node` with the input that it reads, if it has one and reads one.
void AddVocabulary(const SourceNode& node, const ListFinder& finder, Imported& imported) {
  std::optional<PortList> list = VocabularyOf(node);
  if (!list || node.inputs.empty()) return;
  auto [tensor, column] = finder.ColumnRead(node);
  const auto input = std::ranges::find(imported.inputs, tensor, &Terminal::name);
  if (input == imported.inputs.end()) return;
  const bool has_one_column = !input->form->dims.empty() && input->form->dims.back().bound == 1;
  if (!has_one_column) list->column = column;
  Port& port = imported.model.inputs[input->first_port];
  if (node.type == "DictVectorizer") {
    input->keys = list->items;
    AddList(port, "KEYS", "The key of each element. That of a key which a sample lacks is 0.", *list);
    return;
  }
  list->is_categories = true;
  const std::string name = list->column ? Cat("COLUMN", *list->column, "_CATEGORIES") : "CATEGORIES";
  AddList(port, name, "The values that the model knows.", *list);
}

}  // namespace

void AddPortLists(const SourceGraph& graph, Imported& imported) {
  if (!std::ranges::count(graph.nodes, "ai.onnx.ml", &SourceNode::domain)) return;
  const ListFinder finder(graph);
  for (const Terminal& output : imported.outputs) {
    Port& port = imported.model.outputs[output.first_port];
    if (const std::optional<PortList> labels = finder.LabelsOf(output.name))
      AddList(port, "LABELS", "The classes, in the order of their scores.", *labels);
  }
  for (const SourceNode& node : graph.nodes) AddVocabulary(node, finder, imported);
}

}  // namespace onnxcc
