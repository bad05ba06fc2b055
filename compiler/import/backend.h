// The interface by which outside code, such as a BLAS or an accelerator, takes over nodes of a model. The
// implementations are in compiler/backends/.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "import/import.h"
#include "import/source.h"
#include "ir/outside.h"

namespace onnxcc {

// An ONNX node with its tensors. An optional one that it leaves out is undefined.
struct TypedNode {
  const SourceNode* node;
  Values inputs;
  Values outputs;
};

// A chain of operators, each the only reader of the one before.
struct Pattern {
  Strings operators;
  std::function<bool(std::span<const TypedNode>)> accepts;
};

// A tensor that is passed to or from outside code. It is dense.
struct Edge {
  std::string name;     // Its name in the model.
  std::string pointer;  // The C variable that points to it in the glue.
  TensorType type;      // Its type as the outside code sees it.
  Ints order;           // Axis k of `type` is axis order[k] in the model.
};

// One call of outside code. A back end reads this to write the glue: the C that makes the call.
struct Site {
  Source region;   // The nodes that the call replaces, and the constants that go with them.
  int number = 0;  // The position of this region among those of its back end.
  std::vector<Edge> inputs;
  std::vector<Edge> outputs;
  int64_t scratch_bytes = 0;                 // The back end sets this if it needs working memory.
  std::map<std::string, std::string> files;  // The back end may add files to write beside the C, by name.
  Exprs sizes;  // The run-time sizes that Size() was asked for. They reach the glue as one more input.

  // `name` must be among the inputs or the outputs.
  const Edge& EdgeOf(const std::string& name) const;
  // The C expression that gives the glue a dimension, or an expression of dimensions.
  std::string Size(const Expr& size);
};

struct Backend {
  std::string name;
  std::vector<Pattern> patterns;  // The first that matches is taken.
  bool merges = false;            // Adjacent matches become one region.
  bool takes_constants = false;   // Constants go into the region. Otherwise they are passed like any input.
  bool channels_last = false;     // Tensors of rank 4 are passed as NHWC.
  std::function<Glue(Site&)> bind;
  std::string spelling;  // The value of its option, which the generated files record.
};

// An operator, or a single node, that the user implements. We need no formula for it.
struct CustomOperator {
  std::string name;  // This names either an operator, with or without its domain, or a node.
  // If we have no formula, the outputs take the type and shape of this input, or else those that the file
  // declares.
  std::optional<size_t> like;
  std::function<Glue(Site&)> bind;
  std::string spelling;  // The value of its option, which the generated files record.
};

}  // namespace onnxcc
