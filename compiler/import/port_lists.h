// Finds the class labels and the categories that a model of ai.onnx.ml keeps in its nodes, for the header to
// list.
//
// The labels of an output are an attribute of the classifier that computes it. The categories of an input are
// an attribute of the encoder that reads it. Both searches pass through nodes that only copy or rescale.
#pragma once

#include "import/import.h"
#include "import/source.h"

namespace onnxcc {

// Fills Port::lists, and Terminal::keys for an input that a DictVectorizer reads.
void AddPortLists(const SourceGraph& graph, Imported& imported);

}  // namespace onnxcc
