// Arrays as people save them from NumPy: in wider types, and with several samples along a leading axis.
#pragma once

#include <vector>

#include "import/data_sets.h"
#include "import/source.h"

namespace onnxcc {

// One set for each sample, with golden outputs of the declared types.
std::vector<DataSet> SplitSamples(const SourceGraph& signature, DataSet set);

}  // namespace onnxcc
