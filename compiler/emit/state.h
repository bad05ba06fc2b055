// NAME_state_t, and the functions that reset it and seed its generator. All is empty without state.
#pragma once

#include <string>

#include "emit/emit.h"

namespace onnxcc {

std::string DeclareState(const Unit& unit);
std::string DefineState(const Unit& unit, std::string& data);  // Appends its tables to `data`.

}  // namespace onnxcc
