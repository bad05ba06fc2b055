// Makes the generator of the random operators a state of the model, if the model draws random numbers.
#pragma once

#include "import/import.h"

namespace onnxcc {

// Whether a model draws shows only once its graph is built, so every graph gets this as its last parameter.
Value GeneratorParameter();

// Makes that parameter a state if an output depends on it, with ports that no Terminal names. Otherwise
// removes it.
void SettleGenerator(Imported& imported);

}  // namespace onnxcc
