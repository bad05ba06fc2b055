// Data that was made for a model as it is declared, in the form that --input and --stream give its inputs.
#pragma once

#include "data/data_sets.h"
#include "passes/input_form.h"
#include "passes/stream.h"

namespace onnxcc {

// Converts each input of `set` that is not yet as the caller passes it. Golden outputs that this rounding
// would change are dropped, with a note.
void ToPassedForms(const std::vector<InputConversion>& conversions, DataSet& set);

// Appends the calls that feed the windows of `set` to the stream of `model`. All but the last only warm it
// up. A set that holds no whole window is one call.
void AppendHops(const Model& model, const std::vector<Stream>& streams, DataSet set,
                std::vector<DataSet>& calls);

}  // namespace onnxcc
