// NAME_check_weights, which refuses a weights file that was not written with this source. Both are empty
// where the weights are inline.
#pragma once

#include <string>

#include "emit/emit.h"

namespace onnxcc {

std::string DeclareWeightsCheck(const Unit& unit);
std::string DefineWeightsCheck(const Unit& unit);

}  // namespace onnxcc
