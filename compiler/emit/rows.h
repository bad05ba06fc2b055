// The C for an input that arrives a few rows at a time.
#pragma once

#include <string>

#include "ir/model.h"

namespace onnxcc {

struct Unit;

// For the header: the macros of input `k`'s rows, and the type of the function that gives them.
std::string DeclareRowReader(const Unit& unit, size_t k);

// A function of that type, for tests: it takes the rows from a whole image, which is its context.
std::string DefineRowReader(const std::string& name, const Model& model, size_t k);

}  // namespace onnxcc
