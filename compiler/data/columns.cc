#include "data/columns.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <utf8proc.h>

#include <algorithm>
#include <cmath>
#include <memory>

#include "support/error.h"

namespace onnxcc {

std::string FoldedColumnName(const std::string& name) {
  std::string trimmed(absl::StripAsciiWhitespace(name));
  std::ranges::replace_if(
      trimmed, [](char c) { return absl::ascii_ispunct(c) || c == ' '; }, '_');
  if (!trimmed.empty() && absl::ascii_isdigit(trimmed[0])) trimmed.insert(0, "_");
  const std::unique_ptr<utf8proc_uint8_t, decltype(&free)> folded(
      utf8proc_NFKC_Casefold(reinterpret_cast<const utf8proc_uint8_t*>(trimmed.c_str())), free);
  return folded ? reinterpret_cast<const char*>(folded.get()) : trimmed;
}

std::optional<double> NumberInCell(const std::string& cell) {
  std::string text = absl::AsciiStrToLower(absl::StripAsciiWhitespace(cell));
  if (text.empty() || text == "na" || text == "n/a" || text == "#n/a" || text == "null") return NAN;
  if (text == "true" || text == "false") return text == "true";
  std::ranges::replace(text, ',', '.');
  double number = 0;
  return absl::SimpleAtod(text, &number) ? std::optional(number) : std::nullopt;
}

TableHeader::TableHeader(Strings names) : names_(std::move(names)) {
  for (size_t k = 0; k < names_.size(); ++k) by_folded_name_.emplace(FoldedColumnName(names_[k]), k);
}

std::optional<size_t> TableHeader::Find(const std::string& name) const {
  const auto [first, last] = by_folded_name_.equal_range(FoldedColumnName(name));
  if (first == last) return std::nullopt;
  std::vector<size_t> alike;
  for (auto entry = first; entry != last; ++entry) alike.push_back(entry->second);
  if (alike.size() > 1) std::erase_if(alike, [&](size_t k) { return names_[k] != name; });
  if (alike.size() != 1) Invalid("several columns are named '", name, "'");
  return alike[0];
}

std::vector<size_t> TableHeader::FindAll(const std::string& name) const {
  if (const std::optional<size_t> column = Find(name)) return {*column};
  for (const auto& brackets : {std::pair("", ""), {"_", ""}, {"[", "]"}}) {
    const auto numbered = [&](size_t k) { return Find(Cat(name, brackets.first, k, brackets.second)); };
    std::vector<size_t> columns;
    for (size_t k = numbered(0) ? 0 : 1; const std::optional<size_t> column = numbered(k); ++k)
      columns.push_back(*column);
    if (!columns.empty()) return columns;
  }
  return {};
}

bool TableHeader::IsIndex(size_t column) const {
  if (column >= names_.size()) return false;
  const std::string& name = names_[column];
  return name.empty() || name.starts_with("Unnamed: ") || FoldedColumnName(name) == "index";
}

Scalar CellReader::Number(const CsvRow& row, size_t column, DType type) {
  const std::string& cell = row.cells[column];
  const auto refuse = [&](std::string_view reason) {
    const std::string name =
        column < header_.names().size() ? Cat("'", header_.names()[column], "'") : Cat(column + 1);
    Invalid("row ", row.number, ", column ", name, ": '", cell, "' ", reason);
  };
  const std::optional<double> number = NumberInCell(cell);
  if (!number) refuse("is not a number");
  for (const char mark : {'.', ','}) {
    if (cell.find(mark) == std::string::npos) continue;
    if (decimal_mark_.value_or(mark) != mark)
      refuse(
          "has another decimal mark than earlier numbers\n  save the file without separators of thousands");
    decimal_mark_ = mark;
  }
  if (IsFloat(type)) return FromDouble(*number, type);
  // A double does not hold every int64.
  if (int64_t integer = 0; type == DType::kI64 && absl::SimpleAtoi(cell, &integer)) return integer;
  const Scalar value = Convert(FromDouble(*number, DType::kF64), DType::kF64, type);
  if (ToDouble(value, type) != *number) refuse(Cat("is not a value of ", type));
  return value;
}

}  // namespace onnxcc
