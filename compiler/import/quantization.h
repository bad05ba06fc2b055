// The scale and zero point with which a model's integer inputs and outputs stand for real numbers.
#pragma once

#include <optional>
#include <string>

#include "import/walker.h"

namespace onnxcc {

// Of the tensor `name` in a graph that has been walked, where one pair serves all its elements.
std::optional<Quantization> InputQuantization(const SourceGraph& graph, const Frame& frame, std::string name);
std::optional<Quantization> OutputQuantization(const SourceGraph& graph, const Frame& frame,
                                               std::string name);

}  // namespace onnxcc
