// What stands beside NAME_run for a weights file, for state and for replaceable weights.
#pragma once

#include <string>

#include "emit/signature.h"

namespace onnxcc {

// The types and prototypes, for the header.
std::string DeclareCompanions(const Signature& signature);
// Appends NAME_check_weights, NAME_reset, NAME_seed and NAME_initial_*. NAME_prepare is a Program, and
// written like NAME_run.
void DefineCompanions(const Signature& signature, std::string& data, std::string& code);

// The member of NAME_prepared_t that holds result `k` of the preparation.
std::string PreparedMember(size_t k);

}  // namespace onnxcc
