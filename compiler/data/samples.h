// Splits arrays as people save them from NumPy, with several samples along a leading axis.
//
// For an input x[1, 4], an array of shape [10, 1, 4] has its ten samples along an axis of their own, and one
// of shape [10, 4] has them along the batch axis. Either gives ten sets. The first input that is stacked in
// one of these ways decides the number of samples, and an array that is not stacked is the same in all of
// them.
#pragma once

#include <vector>

#include "data/data_sets.h"
#include "import/source.h"

namespace onnxcc {

// Returns one set for each sample, with the expected outputs converted to their declared types. A state that
// is given once goes to the first sample only, so that it carries on through the others.
std::vector<DataSet> SplitSamples(const SourceGraph& signature, DataSet set, const ImportOptions& options);

}  // namespace onnxcc
