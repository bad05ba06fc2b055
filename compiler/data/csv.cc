#include "data/csv.h"

#include <absl/strings/ascii.h>
#include <csv.h>
#include <utf8proc.h>

#include <algorithm>
#include <regex>
#include <span>
#include <utility>

#include "support/error.h"
#include "support/files.h"
#include "support/ownership.h"

namespace onnxcc {
namespace {

constexpr uintmax_t kMaxCsvBytes = 256 << 20;
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

// The result of parsing a text with one separator. libcsv's callbacks fill it.
struct Parsed {
  std::vector<CsvRow> rows = {{1}};  // The last row is still being filled.
  bool is_whole = false;             // The parser reached the end without an error.
  int last_ending = 0;               // The character that ended the row before, so that CR LF counts once.
  char separator = ',';
};

bool IsBlank(const std::string& cell) { return absl::StripAsciiWhitespace(cell).empty(); }

Parsed Parse(std::string_view text, char separator) {
  const auto end_cell = [](void* cell, size_t bytes, void* parsed) {
    static_cast<Parsed*>(parsed)->rows.back().cells.emplace_back(static_cast<const char*>(cell), bytes);
  };
  const auto end_row = [](int ending, void* context) {
    Parsed& parsed = *static_cast<Parsed*>(context);
    CsvRow& row = parsed.rows.back();
    if (std::exchange(parsed.last_ending, ending) == '\r' && ending == '\n' && row.cells.empty()) return;
    // One empty cell alone is how pandas writes a missing value in a table of one column.
    if (row.cells.size() != 1 && std::ranges::all_of(row.cells, IsBlank)) {
      row = {row.number + 1};
    } else {
      parsed.rows.push_back({row.number + 1});
    }
  };
  Parsed parsed{.separator = separator};
  csv_parser parser{};
  csv_init(&parser, CSV_STRICT | CSV_STRICT_FINI | CSV_REPALL_NL);
  csv_set_delim(&parser, separator);
  csv_set_space_func(&parser, [](unsigned char) { return 0; });  // A category may begin with a space.
  parsed.is_whole = csv_parse(&parser, text.data(), text.size(), end_cell, end_row, &parsed) == text.size() &&
                    csv_fini(&parser, end_cell, end_row, &parsed) == 0;
  csv_free(&parser);
  return parsed;
}

// A comma also stands in numbers, so it is the separator only if no other one splits most rows.
Parsed ParseWithItsSeparator(std::string_view text) {
  for (const char separator : {'\t', ';'}) {
    if (text.find(separator) == std::string_view::npos) continue;
    Parsed parsed = Parse(text, separator);
    const auto is_split = [](const CsvRow& row) { return row.cells.size() > 1; };
    const std::span rows = std::span(parsed.rows).first(parsed.rows.size() - 1);
    if (rows.empty()) continue;
    // A title row is not split, and may be half of a file that has one sample.
    if (is_split(rows.back()) && 2 * std::ranges::count_if(rows, is_split) >= std::ssize(rows)) return parsed;
  }
  Parsed parsed = Parse(text, ',');
  // One name above pairs of digits is one column with decimal commas.
  const auto is_number = [](const CsvRow& row) {
    return row.cells.size() < 2 ||
           (row.cells.size() == 2 && std::ranges::all_of(row.cells[1], absl::ascii_isdigit));
  };
  const bool is_one_column = parsed.rows[0].cells.size() == 1 && std::ranges::all_of(parsed.rows, is_number);
  return is_one_column ? Parse(text, ';') : parsed;
}

// Is "1,234" a fraction or 1234? Where commas separate the cells, a comma in a number more likely marks
// thousands, and so does a point where semicolons do. This refuses a file in which every number with that
// mark could be read either way. One that cannot, such as "1,5", shows that the mark is a decimal one.
void RefuseThousands(const Parsed& parsed) {
  const char mark = parsed.separator == ';' ? '.' : ',';
  const std::regex fraction(Cat(" *-?[0-9]*[", mark, "][0-9]+ *"));
  const std::regex thousands(Cat(" *-?[1-9][0-9]{0,2}[", mark, "][0-9]{3} *"));
  constexpr size_t kLongestNumber = 40;
  std::string first;
  for (const CsvRow& row : parsed.rows) {
    for (const std::string& cell : row.cells) {
      if (cell.size() > kLongestNumber || cell.find(mark) == std::string::npos ||
          !std::regex_match(cell, fraction))
        continue;
      if (!std::regex_match(cell, thousands)) return;
      if (first.empty()) first = Cat("row ", row.number, ": '", cell, "'");
    }
  }
  if (!first.empty())
    Invalid(first,
            " may be a fraction or thousands\n  save the file without separators of thousands, or with more "
            "decimals");
}

}  // namespace

bool IsCsv(const std::filesystem::path& file) {
  return absl::AsciiStrToLower(file.extension().string()) == ".csv";
}

std::vector<CsvRow> ReadCsv(const std::filesystem::path& file) {
  if (std::error_code missing; is_regular_file(file, missing) && file_size(file) > kMaxCsvBytes)
    Unsupported("a CSV file may have ", kMaxCsvBytes >> 20, " MiB at most");
  ProtectInput(file);
  std::string text = ReadFile(file);
  if (text.starts_with(kByteOrderMark)) text.erase(0, kByteOrderMark.size());
  const auto* bytes = reinterpret_cast<const utf8proc_uint8_t*>(text.data());
  if (text.find('\0') != std::string::npos || utf8proc_decompose(bytes, std::ssize(text), nullptr, 0, {}) < 0)
    Invalid("its encoding is not UTF-8\n  in a spreadsheet, save it as \"CSV UTF-8\"");
  Parsed parsed = ParseWithItsSeparator(text);
  if (!parsed.is_whole)
    Invalid("row ", parsed.rows.back().number, " has a quote that is not closed, or not doubled");
  parsed.rows.pop_back();
  RefuseThousands(parsed);
  if (parsed.rows.empty()) Invalid("it is empty");
  return std::move(parsed.rows);
}

}  // namespace onnxcc
