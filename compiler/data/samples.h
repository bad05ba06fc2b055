// Arrays as people save them from NumPy: in wider types, and with several samples along a leading axis.
#pragma once

#include <vector>

#include "data/data_sets.h"
#include "import/source.h"

namespace onnxcc {

// One set for each sample, with golden outputs of the declared types. A state that is given once goes to
// the first sample only.
std::vector<DataSet> SplitSamples(const SourceGraph& signature, DataSet set, const ImportOptions& options);

}  // namespace onnxcc
