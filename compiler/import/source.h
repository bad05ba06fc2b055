// An ONNX or TFLite file as plain structs: decoded and checked, but not yet interpreted. Both readers produce
// these, in ONNX's terms, so nothing after them knows a file format.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "import/data.h"
#include "ops/annotation.h"
#include "ops/operator.h"

namespace onnxcc {

// These limits are far above what real models need. They refuse a file before it exhausts time, memory or
// stack.
inline constexpr int64_t kMaxModelNodes = 500'000;  // Functions count expanded, and loops unrolled.
inline constexpr int kMaxGraphNesting = 64;         // Subgraphs and function calls count together.
inline constexpr int kMaxTensorRank = 32;

// Refuses a shape whose rank or whose greatest number of elements is above the limit.
void CheckSize(const Shape& shape);

// These are ONNX's codes for the element types that have no DType.
inline constexpr int kUndefinedCode = 0;
inline constexpr int kStringCode = 8;
inline constexpr int kComplex64Code = 14;
inline constexpr int kComplex128Code = 15;

// The DType for one of ONNX's codes. Refuses complex numbers and unknown codes.
DType ElementType(int code);

// A dimension without a size is open: an option or the test data must fix it or bound it.
struct DeclaredDim {
  std::optional<int64_t> size;
  std::string name;
  std::optional<int64_t> usual_size;  // The size that a TFLite file suggests for an open dimension.
};

// What a file says about the type of a value. Whatever it leaves unsaid is empty.
struct Declaration {
  std::string name;
  std::vector<Data::Kind> containers;  // The sequences and optionals around the tensor, outermost first.
  int element_type = kUndefinedCode;
  std::optional<std::vector<DeclaredDim>> dims;
  bool is_map = false;
  // A map that a DictVectorizer reads is declared as the row that the vectorizer makes. This lists the key of
  // each element of that row.
  Strings keys;
  // The input is one column of a table. All such inputs share the leading dimension "batch".
  bool is_column = false;

  bool HasElementType() const { return element_type != kUndefinedCode; }
  bool HoldsStrings() const { return element_type == kStringCode; }
  Data::Kind kind() const;  // A sequence of maps, as ZipMap gives, counts as a tensor.
};

// An initializer or the tensor of an attribute.
struct Literal {
  Data data;
  // If this is not empty, it says why the data could not be read. That is an error only once a node uses it.
  std::string obstacle;
};

struct SourceGraph;

struct SourceAttribute {
  Attribute value = ScopedAttribute{};  // What a formula sees. A tensor of strings appears as a flat list.
  std::optional<Literal> literal;       // Tensors and strings also have this form, which keeps their shape.
  std::shared_ptr<SourceGraph> graph;
  std::string reference;  // Inside a function, this may name the attribute of the call to use instead.
};
using SourceAttributes = std::map<std::string, SourceAttribute, std::less<>>;

struct SourceNode {
  std::string name;    // A node that has none in the file takes that of its first output.
  std::string domain;  // The default domain, ai.onnx, is the empty string.
  std::string type;
  std::string overload;
  Strings inputs;  // An optional input or output that is left out has an empty name.
  Strings outputs;
  SourceAttributes attributes;
  std::optional<size_t> region;  // The node stands for this region of a back end; see import/partition.h.

  std::string QualifiedType() const { return domain.empty() ? type : domain + "." + type; }
  std::string FunctionKey() const { return QualifiedType() + ":" + overload; }
  std::string Subject() const;  // How a message names it: "node 'conv1' (Conv)".
  Strings Uses() const;         // The inputs that are present, and the names that its subgraphs capture.
};

struct SourceGraph {
  std::vector<Declaration> inputs;
  std::vector<Declaration> outputs;
  std::vector<Declaration> declared;  // Every value whose type the file gives, inputs and outputs included.
  std::map<std::string, Literal> initializers;
  std::vector<SourceNode> nodes;
  std::map<std::string, Annotation> annotations;  // TFLite files give each tensor a type and a scale.
  Strings captures;  // The names that it uses from the graphs around it. Arrange() finds them.
  // The tensors that a Gradient node varies or that the application may replace. They must not be folded.
  std::set<std::string> variables;
  bool arranged = false;

  std::set<std::string> Names() const;  // The names of all values that it defines.
};

using Opsets = std::map<std::string, int64_t>;  // The version of each domain.

struct SourceFunction {
  SourceGraph body;
  SourceAttributes defaults;
  Opsets opsets;
};

// A tensor that the model itself keeps from one run to the next. The fields name tensors of the main graph.
struct SourceState {
  std::string before;   // This is an input, which is hidden from the signature.
  std::string after;    // Import() makes this an output.
  std::string initial;  // This follows from constants. If it is empty, the state starts at its zero point.
};

struct Source {
  SourceGraph graph;
  Opsets opsets;
  std::map<std::string, SourceFunction> functions;  // The key is SourceNode::FunctionKey().
  int64_t ir_version = 0;
  std::string hash;  // It covers the bytes of the file, followed by the tensors that it keeps in other files.
  std::vector<SourceState> states;
  Strings notes;
};

}  // namespace onnxcc
