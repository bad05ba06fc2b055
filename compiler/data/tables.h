// Reads a CSV file as test data, with a sample in each row.
//
// The header is the first row that names every input; titles may stand above it. A tensor of several elements
// takes numbered columns, and columns that name an output are its expected values. So for x[1, 2] and y[1],
// the header "x0,x1,y" gives both. If no row names the inputs and the model has only one, that takes the
// columns in order.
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

// The cells of the column with that name, if the file has one.
std::optional<Strings> ReadTableColumn(const std::filesystem::path& file, const std::string& name);

}  // namespace onnxcc
