// The samples that the quantiser sees.
#pragma once

#include "data/data_sets.h"
#include "quantizer/quantizer.h"

namespace onnxcc {

// Cuts the sets into batches that the model takes. Refuses data from which no ranges can be learnt: none at
// all, of the wrong shape, with NaNs or infinities, or one value throughout. Notes go to `imported`.
std::vector<Sample> CalibrationSamples(Imported& imported, const std::vector<DataSet>& sets);

std::string HashOf(const std::vector<Sample>& samples);

}  // namespace onnxcc
