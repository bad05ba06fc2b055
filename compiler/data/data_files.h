// Matches the arrays of .npy, .npz and .pb files with the inputs and outputs of a model, in three rounds:
//
//   1. by the name that a .pb file stores;
//   2. by the array's key or file name, which is that of a tensor or a position such as input_0 or output_1;
//   3. in order, with whichever input or output is still free. States are the last to be taken.
//
// No array is passed over in silence: it is placed, noted or refused.
#pragma once

#include <filesystem>
#include <vector>

#include "data/data_sets.h"
#include "import/source.h"

namespace onnxcc {

// The sets that `files` hold: one, and another whenever an archive repeats a tensor. `signature` has the
// inputs and outputs that may be given, and `others` names the arrays that are there for something else.
std::vector<DataSet> ReadDataFiles(const SourceGraph& signature,
                                   const std::vector<std::filesystem::path>& files,
                                   const ImportOptions& options, const Strings& others);

// The same for the data files that were found in `folder`. An array that no tensor is left for gets a note
// here, since nobody asked for it by name.
std::vector<DataSet> ReadDataFolder(const SourceGraph& signature, const std::filesystem::path& folder,
                                    std::vector<std::filesystem::path> files, const ImportOptions& options,
                                    const Strings& others);

}  // namespace onnxcc
