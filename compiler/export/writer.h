// Collects the nodes and initializers of an ONNX graph, and names its tensors.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <map>
#include <set>
#include <string>

#include "import/source.h"
#include "ir/expr.h"

namespace onnxcc {

// A tensor of the ONNX graph.
struct Named {
  std::string name;
  Ints dims;
};

class OnnxWriter {
 public:
  using Attributes = std::map<std::string, Attribute>;

  // No tensor gets one of the `reserved` names.
  explicit OnnxWriter(std::set<std::string> reserved) : reserved_(std::move(reserved)) {}

  // Equal tensors share an initializer.
  Named Initializer(const Tensor& tensor);
  Named List(const Ints& values);
  Named Add(const std::string& type, const std::vector<Named>& inputs, Ints dims,
            const Attributes& attributes = {});

  // These add no node where nothing would change.
  Named Reshaped(const Named& x, const Ints& dims);
  Named Transposed(const Named& x, const Ints& order);
  Named Expanded(const Named& x, const Ints& dims);

  // The nodes that follow are named after `layer`.
  void BeginLayer(std::string layer) { layer_ = std::move(layer); }
  SourceGraph& graph() { return graph_; }

 private:
  std::string NewName(const std::string& stem);

  std::set<std::string> reserved_;
  std::string layer_;
  int64_t names_ = 0;
  SourceGraph graph_;
  absl::flat_hash_map<std::tuple<DType, Ints, std::string>, std::string> initializers_;
};

}  // namespace onnxcc
