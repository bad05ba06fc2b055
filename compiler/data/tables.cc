#include "data/tables.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <span>

#include "data/columns.h"
#include "data/csv.h"
#include "import/blockers.h"
#include "import/state.h"

namespace onnxcc {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxRowsAboveHeader = 20;
constexpr size_t kMaxNamesShown = 12;

std::string Shown(const Strings& names) {
  const Strings first(names.begin(),
                      names.begin() + static_cast<ptrdiff_t>(std::min(names.size(), kMaxNamesShown)));
  return Join(first, ", ", [](const std::string& name) { return Cat("'", name, "'"); }) +
         (first.size() < names.size() ? ", ..." : "");
}

// Where one element of a tensor comes from.
struct Field {
  std::optional<size_t> column;  // The file may lack the column for a key, whose element is then zero.
  std::optional<std::string>
      category;  // If this is set, the element is 1 where the cell equals it, and else 0.
};
using Fields = std::vector<Field>;

// The fields of a tensor by its name, or by its keys if it has those. None if the header has no column for
// it.
Fields FieldsOf(const Declaration& tensor, const TableHeader& header) {
  Fields fields;
  if (tensor.keys.empty()) {
    for (const size_t column : header.FindAll(tensor.name)) fields.push_back({column});
    return fields;
  }
  for (const std::string& key : tensor.keys) {
    // scikit-learn makes a key such as "city=Oslo" of each string.
    const size_t sign = key.find('=');
    const bool is_category = sign != std::string::npos && !header.Find(key);
    fields.push_back(is_category ? Field{header.Find(key.substr(0, sign)), key.substr(sign + 1)}
                                 : Field{header.Find(key)});
  }
  if (std::ranges::none_of(fields, [](const Field& field) { return field.column.has_value(); }))
    fields.clear();
  return fields;
}

// The shape of one sample of `count` elements, if the tensor can have one. The last open dimension takes what
// the others leave. The batch stays 1, unless it is the only axis.
std::optional<Ints> ShapeOf(const Declaration& tensor, int64_t count, const ImportOptions& options) {
  Ints dims;
  std::optional<size_t> open;
  if (options.shapes.contains(tensor.name)) {
    dims = options.shapes.at(tensor.name);
  } else if (!tensor.dims) {
    dims = {1, count};
  } else {
    for (const DeclaredDim& dim : *tensor.dims) {
      if (!dim.size && (!dims.empty() || tensor.dims->size() == 1)) open = dims.size();
      dims.push_back(dim.size.value_or(1));
    }
  }
  if (open) dims[*open] = count / std::max<int64_t>(ElementCount(dims), 1);
  return ElementCount(dims) == count ? std::optional(dims) : std::nullopt;
}

class TableReader {
 public:
  TableReader(const SourceGraph& signature, const fs::path& file, const ImportOptions& options,
              const Strings& others)
      : signature_(signature), file_(file), options_(options), others_(others), rows_(ReadCsv(file)) {
    const std::set<std::string> states = StateInputs(signature, options);
    for (const Declaration& input : signature.inputs) {
      if (options.constants.contains(input.name) || states.contains(input.name)) continue;
      if (!input.containers.empty() || input.is_map)
        Unsupported("a table cannot hold the input '", input.name, "'");
      inputs_.push_back(&input);
    }
  }

  std::vector<DataSet> Read() {
    if (!MatchByName()) MatchInOrder();
    if (first_sample_ == rows_.size()) Invalid("it has no sample below its header");
    NoteUnusedColumns();
    const size_t width = header_.names().empty() ? rows_.back().cells.size() : header_.names().size();
    CellReader cells(header_);
    std::vector<DataSet> sets;
    for (const CsvRow& row : std::span(rows_).subspan(first_sample_)) {
      if (row.cells.size() != width)
        Invalid("row ", row.number, " has ", row.cells.size(), " cells, not ", width);
      DataSet& set =
          sets.emplace_back(DataSet{.name = Cat(file_.string(), ", row ", row.number), .notes = notes_});
      for (const Target& output : output_targets_)
        set.outputs[output.tensor->name] = ValueOf(output, row, cells);
      for (const Target& input : input_targets_) set.inputs[input.tensor->name] = ValueOf(input, row, cells);
    }
    return sets;
  }

 private:
  // An input or an output, and the columns that fill it.
  struct Target {
    const Declaration* tensor;
    Fields fields;
    Ints dims;
  };

  void NoteUnusedColumns() {
    Strings unused;
    for (size_t column = 0; column < header_.names().size(); ++column) {
      if (!used_.contains(column) && !header_.IsIndex(column)) unused.push_back(header_.names()[column]);
    }
    if (!unused.empty())
      notes_.push_back(Cat(file_.string(), ": these columns are not used: ", Shown(unused)));
  }

  static Data ValueOf(const Target& target, const CsvRow& row, CellReader& cells) {
    const Fields& fields = target.fields;
    if (target.tensor->HoldsStrings()) {
      Data data{.kind = Data::kStrings, .dims = target.dims};
      for (const Field& field : fields) data.strings.push_back(field.column ? row.cells[*field.column] : "");
      return data;
    }
    const DType type =
        target.tensor->HasElementType() ? ElementType(target.tensor->element_type) : DType::kF32;
    Tensor tensor(type, target.dims);
    for (int64_t k = 0; k < tensor.size(); ++k) {
      const auto& [column, category] = fields[k];
      if (!column) continue;
      if (!target.tensor->keys.empty() && row.cells[*column].empty()) continue;  // The sample lacks this key.
      tensor.Set(
          k, category ? FromDouble(row.cells[*column] == *category, type) : cells.Number(row, *column, type));
    }
    return {.tensor = tensor};
  }

  // Marks the columns of `fields` as used by `tensor`.
  Target Claim(const Declaration& tensor, Fields fields) {
    const std::optional<Ints> dims = ShapeOf(tensor, std::ssize(fields), options_);
    if (!dims) {
      Invalid("its ", fields.size(), " columns for '", tensor.name, "' do not make the shape of one sample",
              header_.names().empty() ? "" : "\n  the columns are " + Shown(header_.names()));
    }
    for (const Field& field : fields) MarkUsed(field.column);
    return {&tensor, std::move(fields), *dims};
  }

  void MarkUsed(std::optional<size_t> column) {
    if (column) used_.insert(*column);
  }

  // Takes a row for the header, and the columns that name outputs for their expected values.
  void TakeHeader(size_t row) {
    header_ = TableHeader(rows_[row].cells);
    first_sample_ = row + 1;
    for (const std::string& name : others_) MarkUsed(header_.Find(name));
    for (const Declaration& output : signature_.outputs) {
      const bool is_tensor = output.kind() == Data::kTensor || output.kind() == Data::kStrings;
      Fields fields = is_tensor ? FieldsOf(output, header_) : Fields();
      if (fields.empty() || (fields[0].column && used_.contains(*fields[0].column))) continue;
      // A column "label" usually holds the true classes, which are not what the model must give.
      if (FoldedColumnName(output.name) == "label") continue;
      if (ShapeOf(output, std::ssize(fields), options_))
        output_targets_.push_back(Claim(output, std::move(fields)));
    }
  }

  Strings InputsMissingFrom(const TableHeader& header) const {
    Strings missing;
    for (const Declaration* input : inputs_) {
      const int64_t count = std::ssize(FieldsOf(*input, header));
      if (count == 0 || (inputs_.size() == 1 && !ShapeOf(*input, count, options_)))
        missing.push_back(input->name);
    }
    return missing;
  }

  // The header is the first row that names every input. Without one, this returns false if the columns may be
  // taken in order, and otherwise refuses the file by the row that came closest.
  bool MatchByName() {
    size_t best = 0;
    Strings missing = InputsMissingFrom(TableHeader(rows_[0].cells));
    for (size_t row = 1; row < std::min(rows_.size(), kMaxRowsAboveHeader) && !missing.empty(); ++row) {
      Strings here = InputsMissingFrom(TableHeader(rows_[row].cells));
      if (here.size() >= missing.size()) continue;
      best = row;
      missing = std::move(here);
    }
    if (!missing.empty()) {
      if (inputs_.size() == 1 && inputs_[0]->keys.empty()) return false;
      Invalid("it has no column for ", Shown(missing), "\n  row ", rows_[best].number, " has ",
              Shown(rows_[best].cells));
    }
    TakeHeader(best);
    for (const Declaration* input : inputs_)
      input_targets_.push_back(Claim(*input, FieldsOf(*input, header_)));
    return true;
  }

  // Only words above numbers are certain to be a header. Any other choice gets a note.
  bool StartsWithHeader() {
    const Strings& cells = rows_[first_sample_].cells;
    // pandas names the columns of an array 0, 1, 2 and so on, after an empty cell above its index.
    const size_t index_columns = cells[0].empty() ? 1 : 0;
    bool counts_columns = true;
    for (size_t k = index_columns; k < cells.size(); ++k)
      counts_columns &= cells[k] == Cat(k - index_columns);
    if (!counts_columns && !inputs_[0]->HoldsStrings()) {
      const auto is_word = [](const std::string& cell) { return !NumberInCell(cell); };
      const auto words = std::ranges::count_if(cells, is_word);
      return words > 0 && 2 * (words + std::ranges::count(cells, "")) > std::ssize(cells);
    }
    // In a table of strings, a row is a sample if a cell of it comes again further down its column.
    const auto repeats_a_cell = [&](const CsvRow& row) {
      return row.cells.size() == cells.size() && !std::ranges::equal(cells, row.cells, std::not_equal_to());
    };
    const bool looks_like_names =
        counts_columns ? cells.size() > 2 || index_columns == 1
                       : std::ranges::none_of(std::span(rows_).subspan(first_sample_ + 1), repeats_a_cell);
    const bool is_header = cells.size() > 1 && looks_like_names;
    notes_.push_back(Cat(file_.string(), ": row ", rows_[first_sample_].number, " is taken for ",
                         is_header ? "the header" : "a sample",
                         "; a header that names the input leaves no doubt"));
    return is_header;
  }

  // Whether a column numbers the samples, from 0 or from 1.
  bool CountsRows(size_t column) const {
    const double first = NumberInCell(rows_[first_sample_].cells[column]).value_or(NAN);
    for (size_t k = first_sample_; k < rows_.size(); ++k) {
      if (NumberInCell(rows_[k].cells[column]) != first + static_cast<double>(k - first_sample_))
        return false;
    }
    return first == 0 || first == 1;
  }

  // Gives the only input all columns in order, but for an index, and for a label if the input fits without
  // it.
  void MatchInOrder() {
    const size_t width = rows_.back().cells.size();
    // A spreadsheet fills up the row of a title with empty cells.
    const auto is_title = [&](const Strings& cells) {
      return width > 1 && !NumberInCell(cells[0]) &&
             std::all_of(cells.begin() + 1, cells.end(), std::mem_fn(&std::string::empty));
    };
    while (first_sample_ + 1 < rows_.size() && is_title(rows_[first_sample_].cells)) ++first_sample_;
    if (StartsWithHeader()) TakeHeader(first_sample_);
    if (first_sample_ == rows_.size()) return;
    Fields fields;
    for (size_t column = 0; column < width; ++column) {
      if (!used_.contains(column) && !header_.IsIndex(column)) fields.push_back({column});
    }
    const Declaration& input = *inputs_[0];
    const auto fits = [&] { return ShapeOf(input, std::ssize(fields), options_).has_value(); };
    const Fields all = fields;
    const std::optional<size_t> label = header_.Find("label");
    std::erase_if(fields, [&](const Field& field) { return field.column == label; });
    if (!fits() && !fields.empty() && fields[0].column == 0 && CountsRows(0)) fields.erase(fields.begin());
    if (!fits()) fields = all;
    input_targets_.push_back(Claim(input, std::move(fields)));
  }

  const SourceGraph& signature_;
  const fs::path& file_;
  const ImportOptions& options_;
  const Strings& others_;
  std::vector<CsvRow> rows_;
  std::vector<const Declaration*> inputs_;  // Those that need data: no constants and no states.
  TableHeader header_;
  size_t first_sample_ = 0;
  std::vector<Target> input_targets_;
  std::vector<Target> output_targets_;
  std::set<size_t> used_;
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
    for (size_t row = 0; row < std::min(rows.size(), kMaxRowsAboveHeader); ++row) {
      const std::optional<size_t> column = TableHeader(rows[row].cells).Find(name);
      if (!column) continue;
      Strings cells;
      for (const CsvRow& sample : std::span(rows).subspan(row + 1)) {
        if (*column < sample.cells.size()) cells.push_back(sample.cells[*column]);
      }
      return cells;
    }
    return std::nullopt;
  });
}

}  // namespace onnxcc
