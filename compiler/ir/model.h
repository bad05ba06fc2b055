// A graph with the signature that the generated function gives it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/graph.h"

namespace onnxcc {

struct Quantization {
  double scale;
  int64_t zero_point;
};

// One pointer parameter of NAME_run. A sequence, an optional, a tensor of strings or an output whose shape
// depends on the data takes several.
struct Port {
  std::string name;  // Any text: the code generator makes a C name of it.
  std::string note;  // For the header, where the name does not explain the port.
  std::optional<Quantization> quantization;
};

struct Model {
  Graph graph;
  Exprs sizes;                // The symbols that the caller passes: bounded dimensions of the inputs.
  std::vector<Port> inputs;   // One for each parameter of the graph.
  std::vector<Port> outputs;  // One for each result.
};

}  // namespace onnxcc
