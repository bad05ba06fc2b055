// The cells of a CSV file, as spreadsheets and pandas save it.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "support/text.h"

namespace onnxcc {

struct CsvRow {
  int64_t number;  // From 1, as a spreadsheet counts.
  Strings cells;
};

bool IsCsv(const std::filesystem::path& file);

// The rows that hold anything. The file is UTF-8, and commas, semicolons or tabs part its cells.
std::vector<CsvRow> ReadCsv(const std::filesystem::path& file);

}  // namespace onnxcc
