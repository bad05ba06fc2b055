// The random operators' generator as a state of the model, which only a model that draws has.
#pragma once

#include "import/import.h"

namespace onnxcc {

// Whether a model draws shows only once its graph is built, so every graph gets this as its last parameter.
Value GeneratorParameter();

// Makes that parameter a state if an output depends on it, with ports that no Terminal names. Otherwise
// removes it.
void SettleGenerator(Imported& imported);

}  // namespace onnxcc
