// The C that reaches code which is not ours.
#pragma once

#include <string>

#include "emit/emit.h"

namespace onnxcc {

// What the header declares and the source includes, for the calls that the program makes.
std::string DeclareOutsideFunctions(const Unit& unit);
std::string IncludeOutsideHeaders(const Unit& unit);

}  // namespace onnxcc
