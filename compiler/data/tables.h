// A CSV file as test data. Each row is a sample. The columns go to the inputs and outputs by name, or else in
// order to the only input.
#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "data/data_sets.h"
#include "import/source.h"

namespace onnxcc {

// Columns with one of the names `others` belong to no tensor.
std::vector<DataSet> ReadTable(const SourceGraph& signature, const std::filesystem::path& file,
                               const ImportOptions& options, const Strings& others);

// The cells below that name, if the file has it.
std::optional<Strings> ReadTableColumn(const std::filesystem::path& file, const std::string& name);

}  // namespace onnxcc
