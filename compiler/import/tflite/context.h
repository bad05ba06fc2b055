// What all subgraphs of a TFLite model share while it is read.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "import/tflite/file.h"

namespace onnxcc::tflite {

// Storage that lasts from one run to the next: a tensor marked as a variable, or a resource that handles
// name.
struct Variable {
  std::string name;
  const Tensor* like = nullptr;  // A tensor that has its type and shape.
  std::string initial;           // The value that CALL_ONCE assigns to it, if any.
};

class Context {
 public:
  explicit Context(File& file) : file(file) {}

  // Returns `wanted`, with a number if that is taken. Names are unique in the whole model, so that no
  // subgraph hides one of the graph around it.
  std::string NewName(const std::string& wanted);

  // Returns the position in `variables` of the one with this key. A new one gets a name like `wanted`.
  size_t VariableFor(const std::string& key, const std::string& wanted);

  // Refuses a model that expands too far. A subgraph is read again wherever it is called, so without this a
  // small file could take any time.
  void CountWork(int64_t operands);

  File& file;
  std::vector<Variable> variables;
  std::set<std::string> domains = {"", "tflite"};  // The domains of the nodes so far.

 private:
  std::set<std::string> names_;
  std::map<std::string, int64_t> repeats_;
  std::map<std::string, size_t> variable_of_key_;
  int64_t work_ = 0;
};

}  // namespace onnxcc::tflite
