// The options of a TFLite operator as the attributes of a node.
#pragma once

#include <string_view>

#include "import/tflite/file.h"

namespace onnxcc::tflite {

// The fields that the file stores, under their names in schema.fbs. A value of an enum is its name.
SourceAttributes BuiltinAttributes(const Operator& op);

// The entries of a FlexBuffers map. Any other bytes become the list of integers "options".
SourceAttributes CustomAttributes(std::string_view bytes);

}  // namespace onnxcc::tflite
