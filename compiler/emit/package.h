// One folder that Arduino, PlatformIO, ESP-IDF, Zephyr and plain CMake each take for a library of their own.
#pragma once

#include <map>
#include <string>

#include "emit/emit.h"

namespace onnxcc {

// The files by their paths inside the folder, except for the pair, which the caller writes to src/.
std::map<std::string, std::string> EmitPackage(const Unit& unit);

}  // namespace onnxcc
