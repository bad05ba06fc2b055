// The cells of a CSV file, as spreadsheets and pandas save it.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "support/text.h"

namespace onnxcc {

struct CsvRow {
  int64_t number;  // Rows count from 1, as in a spreadsheet.
  Strings cells;
};

// Goes by the extension of the name.
bool IsCsv(const std::filesystem::path& file);

// Returns the rows that hold anything. The file must be UTF-8. Commas, semicolons or tabs may separate its
// cells.
std::vector<CsvRow> ReadCsv(const std::filesystem::path& file);

}  // namespace onnxcc
