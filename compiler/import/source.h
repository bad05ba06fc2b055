// An ONNX or TFLite file as plain structures: decoded and checked, but not yet interpreted.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "import/data.h"
#include "import/import.h"
#include "ops/annotation.h"
#include "ops/operator.h"

namespace onnxcc {

// Far above what real models need. Past them a file is refused before it exhausts time, memory or stack.
inline constexpr int64_t kMostNodes = 500'000;  // With functions expanded and loops unrolled.
inline constexpr int kMostNesting = 64;         // Of subgraphs and function calls together.
inline constexpr int kMostRank = 32;

struct DeclaredDim {
  std::optional<int64_t> size;
  std::string name;
  std::optional<int64_t> usual_size;  // Of an open dimension, where the file suggests one.
};

// The codes of TensorProto.DataType that are no DType.
inline constexpr int kStringCode = 8;
inline constexpr int kComplex64Code = 14;
inline constexpr int kComplex128Code = 15;

// Refuses complex numbers, and codes of TensorProto.DataType that are not known.
DType ElementType(int code);

// An input or output of a graph. Whatever the file leaves unsaid is empty.
struct Declaration {
  std::string name;
  std::vector<Data::Kind> containers;  // The sequences and optionals around the tensor, outermost first.
  int element_type = 0;                // A TensorProto.DataType.
  std::optional<std::vector<DeclaredDim>> dims;
  bool is_map = false;
  // A map that a DictVectorizer reads is declared as the row that this makes. These are the keys of its
  // elements.
  Strings keys;
  bool is_column = false;  // Of a table whose columns all have the leading dimension "batch".

  bool HoldsStrings() const;
  Data::Kind kind() const;  // A sequence of maps, as ZipMap gives, counts as a tensor.
};

// An initializer or the tensor of an attribute.
struct Literal {
  Data data;
  std::string obstacle;  // Why it has no data, which matters only once it is used.
};

struct SourceGraph;

struct SourceAttribute {
  Attribute value = ScopedAttribute{};  // A tensor of strings is a list here.
  std::optional<Literal> literal;       // Of a tensor, and of any strings.
  std::shared_ptr<SourceGraph> graph;
  std::string reference;  // The attribute of the enclosing function that stands here.
};
using SourceAttributes = std::map<std::string, SourceAttribute, std::less<>>;

struct SourceNode {
  std::string name;    // Of its first output, where it has none.
  std::string domain;  // Empty for ai.onnx.
  std::string type;
  std::string overload;
  Strings inputs;
  Strings outputs;
  SourceAttributes attributes;

  std::string QualifiedType() const { return domain.empty() ? type : domain + "." + type; }
  std::string FunctionKey() const { return QualifiedType() + ":" + overload; }
  Strings Uses() const;  // Its inputs and what its subgraphs capture.
};

struct SourceGraph {
  std::vector<Declaration> inputs;
  std::vector<Declaration> outputs;
  std::vector<Declaration> declared;  // Those two, and the tensors in between that the file describes.
  std::map<std::string, Literal> initializers;
  std::vector<SourceNode> nodes;
  std::map<std::string, Annotation> annotations;  // By tensor. Only TFLite files have them.
  Strings captures;                               // The outer names that it uses. Set by Arrange().
  std::set<std::string> variables;                // The tensors that a Gradient node varies. Likewise.
  bool arranged = false;

  std::set<std::string> Names() const;  // Of the tensors that it defines.
};

using Opsets = std::map<std::string, int64_t>;  // By domain.

struct SourceFunction {
  SourceGraph body;
  SourceAttributes defaults;
  Opsets opsets;
};

// A tensor that the model itself keeps from one run to the next. All three name tensors of the main graph.
struct SourceState {
  std::string before;   // An input, which is hidden from the signature.
  std::string after;    // Import() makes it an output.
  std::string initial;  // It follows from constants. Without one, the state starts at its zero point.
};

struct Source {
  SourceGraph graph;
  Opsets opsets;
  std::map<std::string, SourceFunction> functions;  // By SourceNode::FunctionKey().
  int64_t ir_version = 0;
  std::string hash;  // Of the bytes of the file, followed by the tensors that it keeps in other files.
  std::vector<SourceState> states;
  Strings notes;
};

// The content tells the format. Its messages do not repeat the name of the file.
Source ReadSource(const std::filesystem::path& file);
// Reads only the inputs, without the initializers among them, and the outputs.
SourceGraph ReadSignature(const std::filesystem::path& file);

// Sorts the nodes of every graph by their dependencies and drops those that no output needs. Refuses
// cycles, undefined names, recursion and models past the limits.
void Arrange(Source& source);

}  // namespace onnxcc
