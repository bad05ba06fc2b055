#include "data/tables.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/strip.h>
#include <utf8proc.h>

#include <algorithm>
#include <cmath>
#include <memory>
#include <set>

#include "data/csv.h"
#include "import/caches.h"
#include "import/inputs.h"
#include "support/error.h"

namespace onnxcc {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMostRowsAboveHeader = 20;
constexpr size_t kMostNamesShown = 12;
constexpr int64_t kNoColumn = -1;

// Without its letter case, with accents in one form, and with underscores for punctuation, as skl2onnx names
// inputs.
std::string Folded(const std::string& name) {
  std::string trimmed(absl::StripAsciiWhitespace(name));
  std::ranges::replace_if(
      trimmed, [](char c) { return absl::ascii_ispunct(c) || c == ' '; }, '_');
  if (!trimmed.empty() && absl::ascii_isdigit(trimmed[0])) trimmed.insert(0, "_");
  const std::unique_ptr<utf8proc_uint8_t, decltype(&free)> folded(
      utf8proc_NFKC_Casefold(reinterpret_cast<const utf8proc_uint8_t*>(trimmed.c_str())), free);
  return folded ? reinterpret_cast<const char*>(folded.get()) : trimmed;
}

std::string Shown(const Strings& names) {
  const Strings first(names.begin(),
                      names.begin() + static_cast<ptrdiff_t>(std::min(names.size(), kMostNamesShown)));
  return Join(first, ", ", [](const std::string& name) { return Cat("'", name, "'"); }) +
         (first.size() < names.size() ? ", ..." : "");
}

// With either decimal mark. A missing value is NaN.
std::optional<double> NumberIn(const std::string& cell) {
  std::string text = absl::AsciiStrToLower(absl::StripAsciiWhitespace(cell));
  if (text.empty() || text == "na" || text == "n/a" || text == "#n/a" || text == "null") return NAN;
  if (text == "true" || text == "false") return text == "true";
  std::ranges::replace(text, ',', '.');
  double number = 0;
  return absl::SimpleAtod(text, &number) ? std::optional(number) : std::nullopt;
}

class Header {
 public:
  explicit Header(Strings names = {}) : names_(std::move(names)) {
    for (int64_t k = 0; k < std::ssize(names_); ++k) by_folded_name_.emplace(Folded(names_[k]), k);
  }

  const Strings& names() const { return names_; }

  int64_t Find(const std::string& name) const {
    Ints alike;
    const auto [first, last] = by_folded_name_.equal_range(Folded(name));
    for (auto entry = first; entry != last; ++entry) alike.push_back(entry->second);
    if (alike.size() > 1) std::erase_if(alike, [&](int64_t k) { return names_[k] != name; });
    if (first != last && alike.size() != 1) Invalid("several columns are named '", name, "'");
    return alike.empty() ? kNoColumn : alike[0];
  }

  // The column of that name, or those that number it from 0 or from 1, as x0, x_0 or x[0] do.
  Ints FindAll(const std::string& name) const {
    if (const int64_t column = Find(name); column != kNoColumn) return {column};
    Ints columns;
    for (const auto& [before, after] : {std::pair("", ""), {"_", ""}, {"[", "]"}}) {
      for (int64_t k = 0; k <= 1 || !columns.empty(); ++k) {
        const int64_t column = Find(Cat(name, before, k, after));
        if (column == kNoColumn && !columns.empty()) return columns;
        if (column != kNoColumn) columns.push_back(column);
      }
    }
    return columns;
  }

 private:
  Strings names_;
  std::multimap<std::string, int64_t> by_folded_name_;
};

// Where an element of a tensor comes from. With a `category`, it says whether the cell holds that.
struct Field {
  int64_t column;
  std::optional<std::string> category;
};
using Fields = std::vector<Field>;

Fields FieldsOf(const Declaration& tensor, const Header& header) {
  Fields fields;
  for (const int64_t column : tensor.keys.empty() ? header.FindAll(tensor.name) : Ints())
    fields.push_back({column});
  for (const std::string& key : tensor.keys) {
    // scikit-learn makes a key such as "city=Oslo" of each string.
    const size_t sign = key.find('=');
    const bool is_category = sign != std::string::npos && header.Find(key) == kNoColumn;
    fields.push_back(is_category ? Field{header.Find(key.substr(0, sign)), key.substr(sign + 1)}
                                 : Field{header.Find(key)});
  }
  return std::ranges::all_of(fields, [](const Field& field) { return field.column == kNoColumn; }) ? Fields()
                                                                                                   : fields;
}

// A file that has both decimal marks uses one of them for thousands, and nothing tells which.
class CellReader {
 public:
  explicit CellReader(const Header& header) : header_(header) {}

  Scalar Number(const CsvRow& row, int64_t column, DType type) {
    const std::string& cell = row.cells[column];
    const auto refuse = [&](std::string_view reason) {
      const bool is_named = column < std::ssize(header_.names());
      Invalid("row ", row.number, ", column ",
              is_named ? Cat("'", header_.names()[column], "'") : Cat(column + 1), ": '", cell, "' ", reason);
    };
    const std::optional<double> number = NumberIn(cell);
    if (!number) refuse("is not a number");
    for (const char mark : {'.', ','}) {
      if (cell.find(mark) != std::string::npos && std::exchange(mark_, mark) == (mark == '.' ? ',' : '.'))
        refuse(
            "has another decimal mark than earlier numbers\n  save the file without separators of thousands");
    }
    if (IsFloat(type)) return FromDouble(*number, type);
    if (int64_t integer = 0; type == DType::kI64 && absl::SimpleAtoi(cell, &integer)) return integer;
    const Scalar value = Convert(FromDouble(*number, DType::kF64), DType::kF64, type);
    if (ToDouble(value, type) != *number) refuse(Cat("is not a value of ", type));
    return value;
  }

 private:
  const Header& header_;
  char mark_ = 0;
};

// The declared shape, in which the last open dimension takes up what the others leave.
std::optional<Ints> ShapeOf(const Declaration& tensor, int64_t count, const ImportOptions& options) {
  Ints dims;
  int64_t open = -1;
  if (options.shapes.contains(tensor.name)) {
    dims = options.shapes.at(tensor.name);
  } else if (!tensor.dims) {
    dims = {1, count};
  } else {
    for (const DeclaredDim& dim : *tensor.dims) {
      if (!dim.size && (!dims.empty() || tensor.dims->size() == 1)) open = std::ssize(dims);
      dims.push_back(dim.size.value_or(1));
    }
  }
  if (open >= 0) dims[open] = count / std::max<int64_t>(ElementCount(dims), 1);
  return ElementCount(dims) == count ? std::optional(dims) : std::nullopt;
}

class TableReader {
 public:
  TableReader(const SourceGraph& signature, const fs::path& file, const ImportOptions& options,
              const Strings& others)
      : signature_(signature), file_(file), options_(options), others_(others), rows_(ReadCsv(file)) {
    const NamePairs states = StatePairs(signature, options);
    for (const Declaration& input : signature.inputs) {
      if (options.constants.contains(input.name) ||
          std::ranges::count(states, input.name, &NamePairs::value_type::first))
        continue;
      if (!input.containers.empty() || input.is_map)
        Unsupported("a table cannot hold the input '", input.name, "'");
      inputs_.push_back(&input);
    }
  }

  std::vector<DataSet> Read() {
    if (!FindNames()) TakeInOrder();
    if (first_sample_ == rows_.size()) Invalid("it has no sample below its header");
    Strings unused;
    for (int64_t column = 0; column < std::ssize(header_.names()); ++column) {
      if (!used_.contains(column) && !IsIndexName(header_.names()[column]))
        unused.push_back(header_.names()[column]);
    }
    if (!unused.empty())
      notes_.push_back(Cat(file_.string(), ": these columns are not used: ", Shown(unused)));
    const size_t width = header_.names().empty() ? rows_.back().cells.size() : header_.names().size();
    CellReader cells(header_);
    std::vector<DataSet> sets;
    for (const CsvRow& row : std::span(rows_).subspan(first_sample_)) {
      if (row.cells.size() != width)
        Invalid("row ", row.number, " has ", row.cells.size(), " cells, not ", width);
      DataSet& set =
          sets.emplace_back(DataSet{.name = Cat(file_.string(), ", row ", row.number), .notes = notes_});
      for (const Target& target : targets_)
        (target.is_input ? set.inputs : set.outputs)[target.tensor->name] = ValueOf(target, row, cells);
    }
    return sets;
  }

 private:
  struct Target {
    const Declaration* tensor;
    bool is_input;
    Fields fields;
    Ints dims;
  };

  static bool IsIndexName(const std::string& name) {
    return name.empty() || name.starts_with("Unnamed: ") || Folded(name) == "index";
  }

  static Data ValueOf(const Target& target, const CsvRow& row, CellReader& cells) {
    const Fields& fields = target.fields;
    if (target.tensor->HoldsStrings()) {
      Data data{.kind = Data::kStrings, .dims = target.dims};
      for (const Field& field : fields)
        data.strings.push_back(field.column == kNoColumn ? "" : row.cells[field.column]);
      return data;
    }
    const DType type =
        target.tensor->element_type != 0 ? ElementType(target.tensor->element_type) : DType::kF32;
    Tensor tensor(type, target.dims);
    for (int64_t k = 0; k < tensor.size(); ++k) {
      const auto& [column, category] = fields[k];
      if (column == kNoColumn || (!target.tensor->keys.empty() && row.cells[column].empty())) continue;
      tensor.Set(
          k, category ? FromDouble(row.cells[column] == *category, type) : cells.Number(row, column, type));
    }
    return {.tensor = tensor};
  }

  void Add(const Declaration& tensor, bool is_input, Fields fields) {
    const std::optional<Ints> dims = ShapeOf(tensor, std::ssize(fields), options_);
    if (!dims) {
      Invalid("its ", fields.size(), " columns for '", tensor.name, "' do not make the shape of one sample",
              header_.names().empty() ? "" : "\n  the columns are " + Shown(header_.names()));
    }
    for (const Field& field : fields) used_.insert(field.column);
    targets_.push_back({&tensor, is_input, std::move(fields), *dims});
  }

  void TakeHeader(size_t row) {
    header_ = Header(rows_[row].cells);
    first_sample_ = row + 1;
    for (const std::string& name : others_) used_.insert(header_.Find(name));
    for (const Declaration& output : signature_.outputs) {
      const bool is_tensor = output.kind() == Data::kTensor || output.kind() == Data::kStrings;
      Fields fields = is_tensor ? FieldsOf(output, header_) : Fields();
      // The true classes, which are often named as the output is, are not what the model must give.
      const bool is_golden =
          !fields.empty() && !used_.contains(fields[0].column) && Folded(output.name) != "label";
      if (is_golden && ShapeOf(output, std::ssize(fields), options_)) Add(output, false, std::move(fields));
    }
  }

  // The header is the first row that names every input.
  bool FindNames() {
    size_t best = 0;
    std::optional<Strings> fewest;
    for (size_t row = 0; row < std::min(rows_.size(), kMostRowsAboveHeader) && !(fewest && fewest->empty());
         ++row) {
      const Header header(rows_[row].cells);
      Strings missing;
      for (const Declaration* input : inputs_) {
        const int64_t count = std::ssize(FieldsOf(*input, header));
        if (count == 0 || (inputs_.size() == 1 && !ShapeOf(*input, count, options_)))
          missing.push_back(input->name);
      }
      if (!fewest || missing.size() < fewest->size()) std::tie(best, fewest) = std::pair(row, missing);
    }
    if (!fewest.value().empty()) {
      if (inputs_.size() == 1 && inputs_[0]->keys.empty()) return false;
      Invalid("it has no column for ", Shown(*fewest), "\n  row ", rows_[best].number, " has ",
              Shown(rows_[best].cells));
    }
    TakeHeader(best);
    for (const Declaration* input : inputs_) Add(*input, true, FieldsOf(*input, header_));
    return true;
  }

  // Only words above numbers are certain to be a header. Any other choice gets a note.
  bool StartsWithHeader() {
    const Strings& cells = rows_[first_sample_].cells;
    const size_t first = cells[0].empty() ? 1 : 0;
    bool counts = true;  // pandas names the columns of an array 0, 1, 2 and so on.
    for (size_t k = first; k < cells.size(); ++k) counts &= cells[k] == Cat(k - first);
    if (!counts && !inputs_[0]->HoldsStrings()) {
      const auto is_word = [](const std::string& cell) { return cell.empty() || !NumberIn(cell); };
      return !std::ranges::all_of(cells, [](const std::string& cell) {
        return NumberIn(cell).has_value();
      }) && 2 * std::ranges::count_if(cells, is_word) > std::ssize(cells);
    }
    const auto repeats_a_cell = [&](const CsvRow& row) {
      return !std::ranges::equal(cells, row.cells, std::not_equal_to()) && row.cells.size() == cells.size();
    };
    const bool is_header =
        cells.size() > 1 &&
        (counts ? cells.size() > 2 || first == 1
                : std::ranges::none_of(std::span(rows_).subspan(first_sample_ + 1), repeats_a_cell));
    notes_.push_back(Cat(file_.string(), ": row ", rows_[first_sample_].number, " is taken for ",
                         is_header ? "the header" : "a sample",
                         "; a header that names the input leaves no doubt"));
    return is_header;
  }

  bool CountsRows(size_t column) const {
    const double first = NumberIn(rows_[first_sample_].cells[column]).value_or(NAN);
    for (size_t k = first_sample_; k < rows_.size(); ++k) {
      if (NumberIn(rows_[k].cells[column]) != first + static_cast<double>(k - first_sample_)) return false;
    }
    return first == 0 || first == 1;
  }

  void TakeInOrder() {
    const size_t width = rows_.back().cells.size();
    // A spreadsheet fills up the row of a title with empty cells.
    const auto is_title = [&](const Strings& cells) {
      return width > 1 && !NumberIn(cells[0]) &&
             std::all_of(cells.begin() + 1, cells.end(), std::mem_fn(&std::string::empty));
    };
    while (first_sample_ + 1 < rows_.size() && is_title(rows_[first_sample_].cells)) ++first_sample_;
    if (StartsWithHeader()) TakeHeader(first_sample_);
    if (first_sample_ == rows_.size()) return;
    Fields fields;
    for (int64_t column = 0; column < static_cast<int64_t>(width); ++column) {
      const bool is_index = column < std::ssize(header_.names()) && IsIndexName(header_.names()[column]);
      if (!used_.contains(column) && !is_index) fields.push_back({column});
    }
    const Declaration& input = *inputs_[0];
    const auto fits = [&] { return ShapeOf(input, std::ssize(fields), options_).has_value(); };
    const Fields all = fields;
    const int64_t label = header_.Find("label");
    std::erase_if(fields, [&](const Field& field) { return field.column == label; });
    if (!fits() && !fields.empty() && fields[0].column == 0 && CountsRows(0)) fields.erase(fields.begin());
    if (!fits()) fields = all;
    Add(input, true, std::move(fields));
  }

  const SourceGraph& signature_;
  const fs::path& file_;
  const ImportOptions& options_;
  const Strings& others_;
  std::vector<CsvRow> rows_;
  std::vector<const Declaration*> inputs_;  // That need data.
  Header header_;
  size_t first_sample_ = 0;
  std::vector<Target> targets_;
  std::set<int64_t> used_;
  Strings notes_;
};

}  // namespace

std::vector<DataSet> ReadTable(const SourceGraph& signature, const fs::path& file,
                               const ImportOptions& options, const Strings& others) {
  return InContext(file.string(), [&] { return TableReader(signature, file, options, others).Read(); });
}

std::optional<Strings> ReadTableColumn(const fs::path& file, const std::string& name) {
  return InContext(file.string(), [&]() -> std::optional<Strings> {
    const std::vector<CsvRow> rows = ReadCsv(file);
    for (size_t row = 0; row < std::min(rows.size(), kMostRowsAboveHeader); ++row) {
      const int64_t column = Header(rows[row].cells).Find(name);
      if (column == kNoColumn) continue;
      Strings cells;
      for (const CsvRow& sample : std::span(rows).subspan(row + 1)) {
        if (column < std::ssize(sample.cells)) cells.push_back(sample.cells[column]);
      }
      return cells;
    }
    return std::nullopt;
  });
}

}  // namespace onnxcc
