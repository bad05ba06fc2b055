// NAME_state_t, and the functions that reset it and seed its generator. A model without state gets none of
// these.
#pragma once

#include <string>

#include "emit/emit.h"

namespace onnxcc {

// The struct starts with the length of each cache, as an int32_t.
inline constexpr int64_t kLengthBytes = 4;
// The bytes of those lengths, with the padding that keeps the tensors after them aligned.
int64_t StateHeadBytes(const Unit& unit);

std::string DeclareState(const Unit& unit);
// Appends the initial values that need a table to `data`, and the functions to `code`.
void DefineState(const Unit& unit, std::string& data, std::string& code);

}  // namespace onnxcc
