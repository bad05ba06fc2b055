// The class labels and the categories that a model of ai.onnx.ml keeps in its nodes, for the header to show.
#pragma once

#include "import/source.h"

namespace onnxcc {

void AddPortLists(const SourceGraph& graph, Imported& imported);

}  // namespace onnxcc
