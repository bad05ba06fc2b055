// Finds the files of data sets, and hands each kind to its reader.
#include "data/data_sets.h"

#include <algorithm>

#include "data/csv.h"
#include "data/data_files.h"
#include "data/samples.h"
#include "data/tables.h"
#include "import/gradients.h"
#include "import/read.h"

namespace onnxcc {
namespace {

namespace fs = std::filesystem;

using Paths = std::vector<fs::path>;

// Sorts by length first, so that input_2 comes before input_10. Hidden files, such as the ._a.npz that macOS
// leaves beside a.npz, are no data.
Paths EntriesOf(const fs::path& folder, bool (*is_wanted)(const fs::path&)) {
  Paths entries;
  std::error_code unreadable;
  for (const auto& entry : fs::directory_iterator(folder.empty() ? "." : folder, unreadable)) {
    const fs::path name = entry.path().filename();
    if (!name.native().starts_with('.') && is_wanted(entry.path())) entries.push_back(folder / name);
  }
  std::ranges::sort(entries, {}, [](const fs::path& path) { return std::pair(path.native().size(), path); });
  return entries;
}

bool IsSetFolder(const fs::path& path) {
  return path.filename().string().starts_with("test_data_set_") && fs::is_directory(path);
}

bool IsDataFile(const fs::path& path) {
  return path.extension() == ".pb" || path.extension() == ".npy" || path.extension() == ".npz";
}

// The model's inputs and outputs, followed by the outputs that the options add.
SourceGraph SignatureFor(const fs::path& model, const ImportOptions& options) {
  SourceGraph signature = ReadSignature(model);
  Strings added;
  for (const std::string& variable : options.variables) added.push_back(GradientName(variable));
  AddNew(added, options.outputs);
  for (const std::string& name : added) {
    if (!std::ranges::count(signature.outputs, name, &Declaration::name))
      signature.outputs.push_back({.name = name});
  }
  return signature;
}

}  // namespace

std::vector<DataSet> ReadDataSets(const fs::path& model, const std::vector<fs::path>& sources,
                                  const ImportOptions& options, const Strings& others) {
  const SourceGraph signature = SignatureFor(model, options);
  std::vector<DataSet> sets;
  const auto add_samples = [&](const std::vector<DataSet>& stacks) {
    for (const DataSet& stacked : stacks)
      std::ranges::move(SplitSamples(signature, stacked, options), std::back_inserter(sets));
  };
  const auto add_folder = [&](const fs::path& folder) {
    const Paths files = DataFilesIn(folder);
    std::vector<DataSet> found = ReadDataFolder(signature, folder, files, options, others);
    // The layout of the ONNX backend tests has one sample in a folder, in the model's own types.
    if (std::ranges::count(files, ".pb", &fs::path::extension) > 0) {
      sets.push_back(std::move(found[0]));
      sets.back().is_onnx_test_data = true;
      found.erase(found.begin());
    }
    add_samples(found);
  };
  const auto add_tree = [&](const fs::path& folder) {
    const Paths set_folders = EntriesOf(folder, IsSetFolder);
    if (set_folders.empty()) return add_folder(folder);
    std::ranges::for_each(set_folders, add_folder);
    for (const fs::path& file : DataFilesIn(folder)) {
      sets.back().notes.push_back(
          Cat(file.string(), " is not used: it lies beside the test_data_set folders, not in one"));
    }
  };

  if (sources.empty()) std::ranges::for_each(EntriesOf(model.parent_path(), IsSetFolder), add_folder);
  Paths files;
  for (const fs::path& source : sources) {
    std::error_code missing;
    if (fs::is_directory(source, missing)) {
      add_tree(source);
    } else if (IsCsv(source)) {
      std::ranges::move(ReadTable(signature, source, options, others), std::back_inserter(sets));
    } else {
      files.push_back(source);
    }
  }
  add_samples(ReadDataFiles(signature, files, options, others));
  return sets;
}

Paths DataFilesIn(const fs::path& folder) { return EntriesOf(folder, IsDataFile); }

}  // namespace onnxcc
