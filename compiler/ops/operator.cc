#include "ops/operator.h"

#include <algorithm>

#include "ir/shape.h"
#include "support/error.h"

namespace onnxcc {
namespace {

template <typename T>
T Read(const OnnxNode& node, std::string_view name, std::optional<T> fallback, std::string_view kind) {
  if (!node.HasAttribute(name)) {
    if (!fallback) Invalid("the attribute '", name, "' is missing");
    return *std::move(fallback);
  }
  const T* value = std::get_if<T>(&node.attributes.find(name)->second);
  if (value == nullptr) Invalid("the attribute '", name, "' must be ", kind);
  return *value;
}

template <typename T>
bool Holds(const OnnxNode& node, std::string_view name) {
  const auto found = node.attributes.find(name);
  return found != node.attributes.end() && std::holds_alternative<T>(found->second);
}

}  // namespace

bool OnnxNode::Has(size_t k) const {
  understood_inputs_ = std::max(understood_inputs_, k + 1);
  return k < inputs.size() && inputs[k].defined();
}

Datum OnnxNode::Required(size_t k) const {
  if (!Has(k)) Invalid("input ", k, " is missing");
  return inputs[k];
}

Value OnnxNode::operator[](size_t k) const {
  if (!Required(k).tensor.defined()) Unsupported("input ", k, " must be a numeric tensor");
  return inputs[k].tensor;
}

Value OnnxNode::Optional(size_t k) const { return Has(k) ? (*this)[k] : Value(); }

Values OnnxNode::All() const {
  Values all;
  for (size_t k = 0; k < inputs.size(); ++k) all.push_back((*this)[k]);
  return all;
}

Datums OnnxNode::From(size_t first) const {
  understood_inputs_ = std::max(understood_inputs_, inputs.size());
  return Part(inputs, first);
}

std::optional<size_t> OnnxNode::Surplus() const {
  for (size_t k = understood_inputs_; k < inputs.size(); ++k) {
    if (inputs[k].defined()) return k;
  }
  return std::nullopt;
}

void OnnxNode::MarkRead(std::string_view name) const { read_.emplace(name); }

bool OnnxNode::HasAttribute(std::string_view name) const {
  MarkRead(name);
  return attributes.contains(name);
}

int64_t OnnxNode::Int(std::string_view name, std::optional<int64_t> fallback) const {
  return Read(*this, name, fallback, "an integer");
}

double OnnxNode::Float(std::string_view name, std::optional<double> fallback) const {
  if (Holds<int64_t>(*this, name)) return static_cast<double>(Int(name));
  return Read(*this, name, fallback, "a number");
}

std::string OnnxNode::String(std::string_view name, std::optional<std::string> fallback) const {
  return Read(*this, name, std::move(fallback), "a string");
}

std::string OnnxNode::Choice(std::string_view name, const Strings& choices) const {
  std::string choice = String(name, choices.front());
  if (choice.empty()) return choices.front();
  if (std::ranges::find(choices, choice) == choices.end()) {
    Invalid("the attribute '", name, "' is '", choice, "', not one of ", Join(choices));
  }
  return choice;
}

DType OnnxNode::Type(std::string_view name, std::optional<DType> fallback) const {
  if (!HasAttribute(name) && fallback) return *fallback;
  const int64_t code = Int(name);
  if (code <= 0) Invalid("the attribute '", name, "' names no element type");
  const std::optional<DType> dtype = DTypeFromOnnx(code);
  if (!dtype) Unsupported("the attribute '", name, "' names the unsupported element type ", code);
  return *dtype;
}

Tensor OnnxNode::TensorAttribute(std::string_view name) const {
  return Read<Tensor>(*this, name, {}, "a numeric tensor");
}

Ints OnnxNode::IntList(std::string_view name, Ints fallback) const {
  return Read<Ints>(*this, name, std::move(fallback), "a list of integers");
}

Floats OnnxNode::FloatList(std::string_view name, Floats fallback) const {
  if (Holds<Ints>(*this, name)) {
    const Ints whole = IntList(name);
    return {whole.begin(), whole.end()};
  }
  return Read<Floats>(*this, name, std::move(fallback), "a list of numbers");
}

Strings OnnxNode::StringList(std::string_view name, Strings fallback) const {
  return Read<Strings>(*this, name, std::move(fallback), "a list of strings");
}

Strings OnnxNode::Unread() const {
  Strings unread;
  for (const auto& [name, value] : attributes) {
    if (!read_.contains(name)) unread.push_back(name);
  }
  return unread;
}

}  // namespace onnxcc
