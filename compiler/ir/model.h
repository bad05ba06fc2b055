// A graph with the signature that the generated function gives it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/graph.h"
#include "ir/outside.h"

namespace onnxcc {

// The integer `q` of a port stands for the real number `(q - zero_point) * scale`.
struct Quantization {
  double scale;
  int64_t zero_point;
};

// Labels or categories that the header lists for a port.
struct PortList {
  std::string name;  // The suffix of its macro's name.
  std::string meaning;
  std::vector<std::string> items;
  bool is_text = false;  // Otherwise the items spell integers.
  bool is_categories = false;
  std::optional<int64_t> column;  // The column to which the categories apply, unless they apply to all.
};

// One pointer parameter of NAME_run. A sequence, an optional, a tensor of strings or an output whose shape
// depends on the data takes several.
struct Port {
  std::string name;  // Any text: the code generator makes a C name of it.
  std::string note;  // For the header, where the name does not explain the port.
  std::optional<Quantization> quantization;
  // For an input that arrives by rows, the caller passes a function in place of a pointer. Each call of it
  // gives `count` positions of `axis`.
  struct Rows {
    int64_t axis;
    int64_t count;
  };
  std::optional<Rows> rows;
  bool is_text = false;
  std::vector<PortList> lists;
};

// The axis along which a state grows, which makes it a cache. Its elements lie as if the axis were full, so
// they stay where they are.
struct CacheAxis {
  int axis;
  size_t size;  // Which of Model::sizes is its length. The state holds that, and the caller does not pass it.
  int64_t capacity;
};

// An output that is an input of the next call. Both are numbers of ports.
struct Feedback {
  size_t input;
  size_t output;
  std::optional<Tensor> initial;  // The state after a reset. By default every element is the zero point.
  std::optional<CacheAxis> cache;

  // The shape that the state has room for, given its input or its output.
  Ints Room(Value port) const;
  int64_t RoomBytes(Value port) const { return ByteSize(port.dtype(), ElementCount(Room(port))); }
};

// An initializer that the application may change. In the graph it is the constant that shares the storage of
// `initial`, and no formula has looked at its elements.
struct Replaceable {
  std::string name;
  Tensor initial;
};

// What the generated files say about where they came from. It holds no path, so that it is the same wherever
// the files lie.
struct Provenance {
  std::string model_hash;  // Of the file and its external data.
  std::string version;     // Of onnxcc. Empty, like the options, for code that is built only to be tested.
  std::string options;     // As words of the command line.
};

struct Model {
  Graph graph;
  Exprs sizes;                // The symbols that the caller passes: bounded dimensions of the inputs.
  std::vector<Port> inputs;   // One for each parameter of the graph.
  std::vector<Port> outputs;  // One for each result.
  std::vector<Feedback> states;
  std::optional<Feedback> generator;  // The one of `states` from which random operators draw, if any do.
  std::vector<Replaceable> replaceable;
  Outside outside;
  Provenance provenance;

  // What the model means: the graph, without the calls that we have formulas for.
  const Graph& Meaning() const { return outside.reference ? *outside.reference : graph; }
  // The number of an input port. Refuses a name that no input has.
  size_t InputNamed(const std::string& name) const;
  // The state that an input port or an output port belongs to, or null.
  const Feedback* StateOf(bool input, size_t port) const;
  // The contents of a state after a reset. A cache starts empty.
  Tensor InitialState(const Feedback& state) const;
  // The first cache whose length is `sizes[size]`, or null.
  const Feedback* CacheOfLength(size_t size) const;
  // The length of a cache after a run, in terms of `sizes`.
  Expr LengthAfter(const Feedback& cache) const;
  // A model with the same signature that holds on to no weights, and computes nothing.
  Model WithoutBody() const;
};

}  // namespace onnxcc
