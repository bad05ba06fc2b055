// The C for an input that arrives a few rows at a time.
#pragma once

#include <string>

#include "emit/ports.h"

namespace onnxcc {

struct Unit;

// For the header: the macros of the input's rows, and the type of the function that gives them.
std::string DeclareRowReader(const Unit& unit, const ModelPort& input);

// A function of that type, for tests: it takes the rows from a whole image, which is its context.
std::string DefineRowReader(const std::string& name, const ModelPort& input);

}  // namespace onnxcc
