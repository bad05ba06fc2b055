// The columns of a CSV file: finding them by name, and reading their cells as numbers.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "data/csv.h"
#include "ir/tensor.h"

namespace onnxcc {

// The form in which names are compared: without letter case, with accents in one form, and with underscores
// for punctuation, as skl2onnx names inputs. "Sepal length" becomes "sepal_length".
std::string FoldedColumnName(const std::string& name);

// Parses a cell with either decimal mark. A missing value, such as "" or "N/A", is NaN, and a word is
// nothing.
std::optional<double> NumberInCell(const std::string& cell);

class TableHeader {
 public:
  explicit TableHeader(Strings names = {});

  const Strings& names() const { return names_; }

  // Among columns whose folded names are equal, only an exact match counts. Refuses a name that stays
  // ambiguous.
  std::optional<size_t> Find(const std::string& name) const;
  // The column of that name, or else those that number it from 0 or from 1, as x0, x_0 or x[0] do.
  std::vector<size_t> FindAll(const std::string& name) const;
  // Whether the column is the row index that pandas saves.
  bool IsIndex(size_t column) const;

 private:
  Strings names_;
  std::multimap<std::string, size_t> by_folded_name_;
};

// Reads the numbers of one file. A file that has both decimal marks uses one of them for thousands, and
// nothing tells which, so it is refused.
class CellReader {
 public:
  explicit CellReader(const TableHeader& header) : header_(header) {}

  // Refuses a cell that is no number, or no value of an integer `type`.
  Scalar Number(const CsvRow& row, size_t column, DType type);

 private:
  const TableHeader& header_;
  std::optional<char> decimal_mark_;  // The one that earlier cells had.
};

}  // namespace onnxcc
