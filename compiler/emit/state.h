// NAME_state_t, and the functions that reset it and seed its generator. All is empty without state.
#pragma once

#include <string>

#include "emit/emit.h"

namespace onnxcc {

inline constexpr int64_t kLengthBytes = 4;
// What the lengths of the caches take in front of the tensors, which stay aligned.
int64_t StateHeadBytes(const Unit& unit);

std::string DeclareState(const Unit& unit);
std::string DefineState(const Unit& unit, std::string& data);  // Appends its tables to `data`.

}  // namespace onnxcc
