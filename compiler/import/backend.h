// How code that is not ours says what it can do for a model. compiler/backends/ has the users of this.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "import/source.h"
#include "ir/outside.h"

namespace onnxcc {

// An ONNX node with its tensors. Those that it leaves out are undefined.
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

// A tensor that crosses to or from outside code. It is dense.
struct Edge {
  std::string name;     // In the model.
  std::string pointer;  // In the glue.
  TensorType type;      // As it crosses,
  Ints order;           // and the axis of the model that each of its axes is.
};

// One call, for which a back end writes the glue.
struct Site {
  Source region;   // The nodes that it stands for, and the constants that go with them.
  int number = 0;  // Counts the regions of its back end.
  std::vector<Edge> inputs;
  std::vector<Edge> outputs;
  int64_t scratch_bytes = 0;                 // The back end sets these
  std::map<std::string, std::string> files;  // two.
  Exprs sizes;                               // Those that Size() has met, which a further input holds.

  const Edge& EdgeOf(const std::string& name) const;
  // A dimension, or an expression of dimensions, as C.
  std::string Size(const Expr& size);
};

struct Backend {
  std::string name;
  std::vector<Pattern> patterns;  // The first that matches is taken.
  bool merges = false;            // Whether adjacent matches become one region.
  bool takes_constants = false;   // Whether they go with the region, or stay ours and are passed.
  bool channels_last = false;     // Whether tensors of rank 4 cross as NHWC.
  std::function<Glue(Site&)> bind;
  std::string spelling;  // The value of its option, which the generated files record.
};

// An operator, or a single node, that the user implements. We need not know it.
struct CustomOperator {
  std::string name;            // Of the operator with its domain, or of the node.
  std::optional<size_t> like;  // The input whose type and shape its outputs have, where nothing says.
  std::function<Glue(Site&)> bind;
  std::string spelling;  // The value of its option, which the generated files record.
};

}  // namespace onnxcc
