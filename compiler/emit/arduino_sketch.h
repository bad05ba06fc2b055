// The example of a package: an Arduino sketch that runs the model once a second and prints its outputs.
#pragma once

#include <string>

#include "emit/emit.h"

namespace onnxcc {

std::string EmitArduinoSketch(const Unit& unit);

}  // namespace onnxcc
