#include "tools/accuracy.h"

#include <absl/strings/numbers.h>

#include <algorithm>
#include <cmath>

#include "data/csv.h"
#include "data/data_sets.h"
#include "data/tables.h"
#include "import/data.h"
#include "import/numpy.h"
#include "support/error.h"
#include "support/spelling.h"

namespace onnxcc {
namespace {

namespace fs = std::filesystem;

void AppendGreatest(const Tensor& scores, ClassLabels& classes) {
  const std::vector<double> values = scores.ToDoubles();
  const int64_t width = scores.dims().back();
  for (auto row = values.begin(); row != values.end(); row += width)
    classes.emplace_back(std::max_element(row, row + width) - row);
}

ClassLabel ClassOf(const std::string& label) {
  double number = 0;
  const bool is_number =
      absl::SimpleAtod(label, &number) && number == std::floor(number) && std::abs(number) <= kIndexLimit;
  if (is_number) return static_cast<int64_t>(number);
  return label;
}

void AppendLabels(const Data& data, ClassLabels& labels) {
  const Tensor& tensor = data.tensor;
  std::ranges::transform(data.strings, std::back_inserter(labels), ClassOf);
  if (data.kind != Data::kTensor) return;
  if (tensor.rank() > 1 && tensor.dims().back() > 1) return AppendGreatest(tensor, labels);
  for (const double label : tensor.ToDoubles()) {
    if (label != std::floor(label) || std::abs(label) > kIndexLimit)
      Invalid("the label ", label, " is not the number of a class");
    labels.emplace_back(static_cast<int64_t>(label));
  }
}

// In the order in which ReadDataSets() takes the samples.
std::vector<fs::path> ArchivesIn(const std::vector<fs::path>& sources) {
  std::vector<fs::path> archives;
  for (const fs::path& source : sources) {
    for (const fs::path& file : fs::is_directory(source) ? DataFilesIn(source) : std::vector{source}) {
      if (file.extension() == ".npz") archives.push_back(file);
    }
  }
  return archives;
}

}  // namespace

ClassLabels ReadLabels(const Job& job, const std::string& name) {
  ClassLabels labels;
  Strings known;
  for (const fs::path& archive : ArchivesIn(job.data)) {
    for (const ArchivedArray& array : OpenNpz(archive)) {
      if (array.name == name) AppendLabels(array.read(), labels);
      AddNew(known, {array.name});
    }
  }
  for (const fs::path& source : job.data) {
    const std::optional<Strings> column = IsCsv(source) ? ReadTableColumn(source, name) : std::nullopt;
    if (!column) continue;
    AppendLabels({.kind = Data::kStrings, .strings = *column}, labels);
    AddNew(known, {name});
  }
  if (std::ranges::count(known, name) > 0) return labels;
  if (std::error_code missing; !fs::is_regular_file(name, missing))
    Fail(Fault::kUsage, "'", name, "' is neither an array of --data nor a file", DidYouMean(name, known));
  if (fs::path(name).extension() != ".npz") {
    AppendLabels(ReadData(name), labels);
    return labels;
  }
  const std::vector<ArchivedArray> arrays = OpenNpz(name);
  if (arrays.size() != 1)
    Invalid(name, " holds ", arrays.size(), " arrays; give it to --data, and name one of them here");
  AppendLabels(arrays[0].read(), labels);
  return labels;
}

void Predictions::Add(const Data& data, const std::optional<Quantization>& quantization) {
  const Tensor& output = data.tensor;
  std::ranges::transform(data.strings, std::back_inserter(classes_), ClassOf);
  is_text_ = data.kind == Data::kStrings;
  if (is_text_) return;
  const bool is_real = IsFloat(output.dtype()) || quantization;
  Ints dims = output.dims();
  while (dims.size() > 2 && dims.back() == 1) dims.pop_back();
  if ((is_real || Bits(output.dtype()) < 32) && !dims.empty() && dims.back() > 1) {
    possible_ = {0, dims.back() - 1};
    return AppendGreatest(output.Reshaped(dims), classes_);
  }
  if (is_real) possible_ = {0, 1};
  const auto [scale, zero] = quantization.value_or(Quantization{1, 0});
  for (const double value : output.ToDoubles()) {
    const bool is_above_half = (value - static_cast<double>(zero)) * scale > 0.5;
    classes_.emplace_back(is_real ? int64_t{is_above_half} : static_cast<int64_t>(value));
  }
}

double Predictions::ShareRight(const ClassLabels& labels) const {
  if (classes_.size() != labels.size() || labels.empty())
    Invalid("there are ", labels.size(), " labels, but the data gives ", classes_.size(), " predictions");
  const auto is_word = [](const ClassLabel& label) { return std::holds_alternative<std::string>(label); };
  if (is_text_ && std::ranges::all_of(classes_, is_word) && std::ranges::none_of(labels, is_word))
    Invalid("the labels are numbers, but the model's classes are text");
  int64_t right = 0;
  for (size_t k = 0; k < labels.size(); ++k) {
    const int64_t* number = std::get_if<int64_t>(&labels[k]);
    if (!number && !is_text_) Invalid("a label is text, but the model's classes are numbers");
    if (number && !possible_.Contains({*number, *number}))
      Invalid("there is a label ", *number, ", but the model's classes are 0 to ", possible_.max);
    right += classes_[k] == labels[k];
  }
  return static_cast<double>(right) / static_cast<double>(labels.size());
}

}  // namespace onnxcc
