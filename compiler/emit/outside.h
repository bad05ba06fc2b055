// What the pair needs for kernels that call outside code: a function of the application, or a library.
#pragma once

#include <string>

#include "emit/emit.h"

namespace onnxcc {

// What the header declares and the source includes, for the calls that the program makes.
std::string DeclareOutsideFunctions(const Unit& unit);
std::string IncludeOutsideHeaders(const Unit& unit);

}  // namespace onnxcc
