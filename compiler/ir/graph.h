// The graph: pure SSA over tensors whose dimensions are expressions. Nodes are immutable, so the graphs
// before and after a pass share what did not change.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "ir/expr.h"
#include "ir/tensor.h"

namespace onnxcc {

struct TensorType {
  DType dtype;
  Shape shape;
  bool operator==(const TensorType&) const = default;
};

// Also a region of an If or a Loop. A region is closed: it sees outer tensors through its parameters only.
// Symbols need no capture: each is visible from its definition on, in nested regions too.
struct Graph {
  Values parameters;
  std::vector<std::shared_ptr<const Node>> nodes;  // In execution order, parameters included.
  Values results;
};

enum class Reducer : uint8_t { kSum, kProduct, kMax, kMin };

// What the generated code returns when it cannot go on.
enum class RunError : uint8_t {
  kSize = 1,     // A size is outside its bound or capacity.
  kIndex = 2,    // An index in the data is out of range.
  kShape = 3,    // The operators that were reached do not fit these shapes.
  kWeights = 4,  // The weights that the caller passed are damaged or from another model.
  kCall = 5,     // A function of the caller's has failed.
};

struct ParameterOp {
  // If this is positive, the tensor is never whole in memory. The caller hands over so many rows at a time.
  int64_t rows_per_read = 0;
};

struct ConstantOp {
  Tensor tensor;
};

// out[i...] = result, where Accumulator() in `result` stands for `term` reduced over `window`. The axes of
// the output are numbered from 0 and those of the window follow. Without a reduction `term` is undefined.
// A contraction is the case of a sum whose term is a product.
struct ComputeOp {
  Expr result;
  Expr term;
  Shape window;
  Reducer reducer = Reducer::kSum;
};

// The same elements in another shape.
struct ReshapeOp {};

struct ConcatOp {
  int axis;
};

// Starts from input 0 and, for each point of `domain` in row-major order, writes `value` at `indices` if
// `guard` holds and the indices are inside the shape. State() reads what has been written so far.
struct UpdateOp {
  Shape domain;
  Indices indices;
  Expr value;
  Expr guard;
  // If this is positive, Walk() built the node with this limit. It is only a hint for lowering.
  int64_t walks_below = 0;
};

// The least keys of each row of its input, [rows, n] of i32 or i64, in ascending order. Ties keep their
// order. The result is [rows, count, 2] with count <= n, and holds each key beside its position.
struct SortOp {};

// Defines `symbol` as its input, an i64 scalar. Outside the symbol's range the run stops with kSize.
struct SizeOp {
  Expr symbol;
};

// Passes input 0 on if input 1, a bool scalar, holds. Otherwise the run stops with `error`.
struct CheckOp {
  RunError error;
};

// Input 0 is the condition, a bool scalar. The other inputs are the parameters of both branches.
struct IfOp {
  Graph then_branch;
  Graph else_branch;
};

// Runs `body` for each value of `counter` in [0, trips). The inputs are the body's parameters: first the
// carried tensors, which its results replace and the node returns, then those that stay the same.
struct LoopOp {
  Expr counter;
  Expr trips;
  bool conditional = false;  // Carried tensor 0 is a bool scalar, and no trip starts unless it holds.
  Graph body;
};

// Runs outside code, whose Glue `function` names. Import also marks a variable by a call without a name,
// which is an identity that constant folding cannot see through.
struct CallOp {
  std::string function;
  int64_t scratch_bytes = 0;
};

// Where a node came from: an ONNX node, or a named tensor if `type` is empty. Origins follow the nodes
// through all passes, for messages and for the comments in the generated code.
struct Origin {
  std::string type;
  std::string name;
  bool operator==(const Origin&) const = default;
};
using Origins = std::vector<Origin>;

struct Node {
  using Kind = std::variant<ParameterOp, ConstantOp, ComputeOp, ReshapeOp, ConcatOp, UpdateOp, SortOp, SizeOp,
                            CheckOp, IfOp, LoopOp, CallOp>;
  Kind kind;
  Values inputs;  // Includes every tensor that a formula loads.
  std::vector<TensorType> types;
  Origins origins;
  int64_t serial = 0;  // Unique, and rising in the order of creation.
  // The serial of the node that this one is a copy of, with other inputs, or else its own. A table that is
  // keyed by it stays valid across rewrites that leave the node's formula alone.
  int64_t lineage = 0;

  template <typename T>
  const T* As() const {
    return std::get_if<T>(&kind);
  }
  Value value(int result = 0) const { return {this, result}; }
  Values values() const;
};

TensorType TypeOf(Value value);
std::vector<TensorType> TypesOf(const Values& values);
std::ostream& operator<<(std::ostream& out, const TensorType& type);  // f32[1, N, 8]
std::ostream& operator<<(std::ostream& out, const Origin& origin);    // Conv 'stem'
// For a message: the ONNX nodes behind `node`, without the conversions that were fused into it.
std::string LayerName(const Node& node);

// The elements of a Constant node, or null.
const Tensor* ConstantOf(Value value);
// The bytes that the value takes when each dimension is at its bound.
int64_t CapacityBytes(Value value);

// ParameterOp::rows_per_read of a parameter, or of the only input of a node. Both give 0 for anything else.
inline int64_t RowsPerRead(Value value) {
  return value.node->As<ParameterOp>() ? value.node->As<ParameterOp>()->rows_per_read : 0;
}
inline int64_t RowsPerRead(const Node& node) {
  return node.inputs.size() == 1 ? RowsPerRead(node.inputs[0]) : 0;
}
// Whether a node only arranges the elements of its inputs, so that it may alias them and need no kernel.
inline bool IsView(const Node& node) { return node.As<ReshapeOp>() || node.As<ConcatOp>(); }

// Whether a node appends to a parameter along an axis whose length the run decides, as to a cache.
inline bool IsAppend(const Node& node) {
  const auto* concat = node.As<ConcatOp>();
  return concat && node.inputs[0].node->As<ParameterOp>() && !node.inputs[0].dim(concat->axis).AsInt();
}

// The expressions that a node evaluates, its dimensions included and its regions left out.
Exprs ExpressionsOf(const Node& node);
// Whether an Update reads the tensor that it starts from, other than as its state.
bool ReadsInitial(const Node& update);
// The branches of an If, or the body of a Loop. Other nodes have none.
std::vector<const Graph*> RegionsOf(const Node& node);
// The symbols that a node or its regions use without defining them.
Exprs FreeSymbols(const Node& node);

// The value from which a reduction starts, and one step of it.
Expr Identity(Reducer reducer, DType type);
Expr Combine(Reducer reducer, const Expr& accumulator, const Expr& term);

}  // namespace onnxcc
