// Reads the types that an ONNX file declares for its values.
#pragma once

#include <import/onnx/schema.pb.h>

#include "import/source.h"

namespace onnxcc::onnx {

Declaration ReadDeclaration(const ValueInfoProto& proto);

// Returns a graph that has only its inputs and outputs. Those of a tabular model are adapted; see
// Declaration::keys and Declaration::is_column.
SourceGraph ReadInputsAndOutputs(const GraphProto& proto);

}  // namespace onnxcc::onnx
