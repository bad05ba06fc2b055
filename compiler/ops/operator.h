// What an operator's formula sees of its ONNX node, and the table that finds the formula.
//
// A formula is a function from a node to its outputs, which appends what it computes to the current graph:
//
//   Outputs Scale(const OnnxNode& node) { return node[0] * node.Float("scale", 1); }
//
// The node records which inputs and attributes the formula has asked for, and ApplyOperator() refuses a node
// that has any other. So an attribute of a newer opset is never ignored in silence.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "ir/graph.h"
#include "support/text.h"

namespace onnxcc {

struct Composite;  // A sequence, an optional or a tensor of strings, made of plain tensors.
struct Scope;      // The importer's part of a node: subgraphs, types and capacities.

// Any ONNX value. With neither member it is an input or output that was left out.
struct Datum {
  Datum() = default;
  Datum(Value value) : tensor(value) {}  // NOLINT(google-explicit-constructor)
  explicit Datum(std::shared_ptr<const Composite> parts) : composite(std::move(parts)) {}
  bool defined() const { return tensor.defined() || composite != nullptr; }

  Value tensor;
  std::shared_ptr<const Composite> composite;
};

using Datums = std::vector<Datum>;

// What a formula returns: `return y;`, `return {y, mean};` or a list. Unwanted outputs cost nothing.
struct Outputs : std::vector<Datum> {
  using std::vector<Datum>::vector;
  Outputs(Value only) : std::vector<Datum>{Datum(only)} {}  // NOLINT(google-explicit-constructor)
  Outputs(const Values& all)                                // NOLINT(google-explicit-constructor)
      : std::vector<Datum>(all.begin(), all.end()) {}
};

using Floats = std::vector<double>;
// An attribute that only `Scope` can interpret, such as a graph or a type.
struct ScopedAttribute {};
using Attribute = std::variant<int64_t, double, std::string, Tensor, Ints, Floats, Strings, ScopedAttribute>;

class OnnxNode {
 public:
  std::string type;
  int version = 0;  // Of the operator's domain in this model.
  Datums inputs;
  std::vector<bool> wanted;  // For each output, whether it has a name.
  std::map<std::string, Attribute, std::less<>> attributes;
  Scope* scope = nullptr;

  // Asking for an input marks it, and those before it, as understood.
  bool Has(size_t k) const;
  Value operator[](size_t k) const;  // Input k, which must be a numeric tensor.
  Value Optional(size_t k) const;    // The same, but undefined where it was left out.
  Datum Required(size_t k) const;    // Input k, which may be of any kind.
  Values All() const;
  Datums From(size_t first) const;  // The inputs from `first` on, as they are.
  // The first input past the last that the formula asked for, if there is one.
  std::optional<size_t> Surplus() const;
  bool Wants(size_t k) const { return k < wanted.size() && wanted[k]; }

  // Reading an attribute, or asking for it, marks it as understood. Without a default it is required.
  bool HasAttribute(std::string_view name) const;
  int64_t Int(std::string_view name, std::optional<int64_t> fallback = {}) const;
  bool Flag(std::string_view name, bool fallback = false) const { return Int(name, fallback) != 0; }
  double Float(std::string_view name, std::optional<double> fallback = {}) const;
  std::string String(std::string_view name, std::optional<std::string> fallback = {}) const;
  // A string that must be one of `choices`, the first being the default.
  std::string Choice(std::string_view name, const Strings& choices) const;
  DType Type(std::string_view name, std::optional<DType> fallback = {}) const;
  Tensor TensorAttribute(std::string_view name) const;
  Ints IntList(std::string_view name, Ints fallback = {}) const;
  Floats FloatList(std::string_view name, Floats fallback = {}) const;
  Strings StringList(std::string_view name, Strings fallback = {}) const;
  // Accepts an attribute whose value the formula has no use for.
  void MarkRead(std::string_view name) const;
  // The attributes that the formula did not ask for.
  Strings Unread() const;

 private:
  mutable size_t understood_inputs_ = 0;
  mutable std::set<std::string, std::less<>> read_;
};

struct Operator {
  enum Trait : uint8_t {
    kPlain,
    // Inputs of 16-bit float types reach the formula as f32. Its f32 results return to the type of the first.
    kWidened,
  };

  std::string_view name;  // With its domain, unless that is ai.onnx: "com.microsoft.QGemm".
  int since;              // It serves this opset and later ones, up to the next entry of the same name.
  std::function<Outputs(const OnnxNode&)> formula;
  Trait trait = kPlain;
};
using Operators = std::vector<Operator>;

// The domain of the operators that options add to a model.
inline constexpr std::string_view kOwnDomain = "onnxcc";

// Every family's operators, by name and then version.
const Operators& AllOperators();
// The entry that serves this opset, or null.
const Operator* FindOperator(std::string_view name, int version);

}  // namespace onnxcc
