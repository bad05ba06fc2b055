// Data that was made for a model as it is declared, in the form that --input and --stream give its inputs.
#pragma once

#include "data/data_sets.h"
#include "passes/input_form.h"
#include "passes/stream.h"

namespace onnxcc {

// Converts each input of `set` that is not yet as the caller passes it. Golden outputs that this rounding
// would change are dropped, with a note.
void ToPassedForms(const std::vector<InputConversion>& conversions, DataSet& set);

// Appends the calls that feed `set` to the stream of `model`, hop by hop. Those before a whole window has
// gone by only warm it up, and any golden outputs belong to the last. A set of a single hop is one call.
void AppendHops(const Model& model, const std::vector<Stream>& streams, DataSet set,
                std::vector<DataSet>& calls);

}  // namespace onnxcc
