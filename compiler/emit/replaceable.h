// What replaceable weights add to the pair. NAME_prepare itself is a Program, and written like NAME_run.
#pragma once

#include <string>

#include "emit/emit.h"

namespace onnxcc {

// NAME_prepared_t and the prototypes, for the header.
std::string DeclareReplaceable(const Unit& unit);
// Appends the weights that the model came with to `data`, and the functions that give them to `code`.
void DefineInitialWeights(const Unit& unit, std::string& data, std::string& code);

// The member of NAME_prepared_t that holds result `k` of the preparation.
std::string PreparedMember(size_t k);

}  // namespace onnxcc
