// Finding data sets, and importing a model to suit one.
#include <algorithm>
#include <set>

#include "data/csv.h"
#include "data/data_files.h"
#include "data/data_sets.h"
#include "data/samples.h"
#include "data/tables.h"
#include "import/blockers.h"
#include "import/gradients.h"
#include "import/inputs.h"
#include "import/source.h"
#include "import/ties.h"

namespace onnxcc {
namespace {

namespace fs = std::filesystem;

// An input with more elements than this carries data, and is never made a constant unasked.
constexpr int64_t kMostShapeElements = 64;

using Paths = std::vector<fs::path>;

// In numeric order. Hidden files, such as the ._a.npz that macOS leaves beside a.npz, are no data.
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

bool Serves(const Imported& imported, const DataSet& set) {
  for (const auto& [name, value] : imported.options.values) {
    if (set.inputs.contains(name) && set.inputs.at(name).tensor != value) return false;
  }
  try {
    Encode(imported, set);
    return true;
  } catch (const Error&) {
    return false;
  }
}

// Collects the shapes of the tensors inside `data`, and raises the capacities to hold it.
void Measure(const Data& data, std::vector<Ints>& shapes, Limits& limits) {
  if (data.kind == Data::kTensor) shapes.push_back(data.tensor.dims());
  if (data.kind == Data::kStrings) shapes.push_back(data.dims);
  for (const std::string& text : data.strings) limits.string = std::max(limits.string, std::ssize(text));
  limits.sequence = std::max(limits.sequence, std::ssize(data.items));
  for (const Data& item : data.items) Measure(item, shapes, limits);
}

// Settles the dimensions of `input` that neither the model nor the options do.
void FitShape(const Declaration& input, const Data& data, ImportOptions& options) {
  std::vector<Ints> shapes;
  Measure(data, shapes, options.limits);
  if (options.shapes.contains(input.name)) return;
  if (shapes.empty()) shapes.emplace_back(input.dims ? input.dims->size() : 1, 1);
  Ints largest = shapes[0];
  for (const Ints& shape : shapes) {
    if (shape.size() != (input.dims ? input.dims->size() : largest.size())) {
      Invalid("the data for input '", input.name, "' has the wrong rank: its shape is [", Join(shape),
              "], but the model takes ", input.dims ? input.dims->size() : largest.size(), " axes");
    }
    std::ranges::transform(largest, shape, largest.begin(), std::ranges::max);
  }
  if (!input.dims) {
    options.shapes[input.name] = largest;
    return;
  }
  const auto is_given = [&](const std::string& name) {
    return options.dims.contains(name) || options.dim_bounds.contains(name);
  };
  for (size_t axis = 0; axis < largest.size(); ++axis) {
    const DeclaredDim& dim = (*input.dims)[axis];
    if (dim.size || is_given(dim.name) || is_given(AxisName(input, axis))) continue;
    const bool is_uniform =
        std::ranges::all_of(shapes, [&](const Ints& s) { return s[axis] == largest[axis]; });
    (is_uniform ? options.dims : options.dim_bounds)[AxisName(input, axis)] = largest[axis];
  }
}

// Returns whether the data could remove any of the blockers.
bool BindConstants(const Blockers& blockers, const DataSet& set, ImportOptions& options) {
  const size_t before = options.values.size();
  for (const Blocker& blocker : blockers) {
    for (const std::string& name : blocker.constants) {
      const auto data = set.inputs.find(name);
      if (data == set.inputs.end() || data->second.tensor.size() > kMostShapeElements) continue;
      options.values.emplace(name, data->second.tensor);
    }
  }
  return options.values.size() > before;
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
  if (sources.empty()) std::ranges::for_each(EntriesOf(model.parent_path(), IsSetFolder), add_folder);
  Paths files;
  for (const fs::path& source : sources) {
    std::error_code missing;
    if (IsCsv(source) && !fs::is_directory(source, missing)) {
      std::ranges::move(ReadTable(signature, source, options, others), std::back_inserter(sets));
      continue;
    }
    if (!fs::is_directory(source, missing)) {
      files.push_back(source);
      continue;
    }
    const Paths inside = EntriesOf(source, IsSetFolder);
    std::ranges::for_each(inside.empty() ? Paths{source} : inside, add_folder);
    for (const fs::path& file : inside.empty() ? Paths() : DataFilesIn(source)) {
      sets.back().notes.push_back(
          Cat(file.string(), " is not used: it lies beside the test_data_set folders, not in one"));
    }
  }
  add_samples(ReadDataFiles(signature, files, options, others));
  return sets;
}

Paths DataFilesIn(const fs::path& folder) { return EntriesOf(folder, IsDataFile); }

std::map<std::string, int64_t> SizesFromData(const ImportOptions& given, const ImportOptions& fitted) {
  std::map<std::string, int64_t> sizes;
  for (const auto& [name, size] : fitted.dims) {
    if (!given.dims.contains(name)) sizes[name] = size;
  }
  for (const auto& [name, bound] : fitted.dim_bounds) {
    if (!given.dim_bounds.contains(name)) sizes[name] = bound;
  }
  for (const auto& [name, dims] : fitted.shapes) {
    if (given.shapes.contains(name)) continue;
    for (size_t axis = 0; axis < dims.size(); ++axis) sizes[AxisName({.name = name}, axis)] = dims[axis];
  }
  if (fitted.limits.sequence != given.limits.sequence) sizes["sequence"] = fitted.limits.sequence;
  if (fitted.limits.string != given.limits.string) sizes["string"] = fitted.limits.string;
  return sizes;
}

Imported ImportFor(const fs::path& file, const ImportOptions& given, const DataSet& set) {
  const SourceGraph signature = ReadSignature(file);
  const ImportOptions options = WithBoundsFromNames(signature, given);
  ImportOptions fitted = options;
  for (const Declaration& input : signature.inputs) {
    const auto data = set.inputs.find(input.name);
    if (data != set.inputs.end()) InContext(set.name, [&] { FitShape(input, data->second, fitted); });
  }
  std::vector<Ints> ignored;
  for (const auto& [name, data] : set.outputs) Measure(data, ignored, fitted.limits);
  while (true) {
    try {
      Imported imported = Import(file, fitted);
      for (const auto& [name, value] : fitted.values) {
        if (options.values.contains(name)) continue;
        imported.notes.push_back(
            Cat("input '", name, "' decides a shape, so it is a constant taken from the data"));
      }
      AddNew(imported.notes, set.notes);
      if (const auto sizes = SizesFromData(options, fitted); !sizes.empty()) {
        const auto assignment = [](const auto& size) { return Cat(size.first, "=", size.second); };
        imported.notes.push_back(Cat("these sizes are taken from the data: ", Join(sizes, ", ", assignment),
                                     "; compile needs them as --dim, --shape or --capacity"));
      }
      return imported;
    } catch (const Blocked& blocked) {
      if (!BindConstants(blocked.blockers(), set, fitted)) throw;
    }
  }
}

size_t CountServed(const Imported& imported, std::span<const DataSet> sets) {
  size_t count = 1;
  while (count < sets.size() && Serves(imported, sets[count])) ++count;
  const Model& model = imported.model;
  for (const Feedback& state : model.states) {
    const bool is_generator = model.generator && model.generator->input == state.input;
    if (is_generator || count == sets.size() || sets[count].inputs.contains(model.inputs[state.input].name))
      continue;
    try {
      Encode(imported, sets[count]);
    } catch (const Error& error) {
      Invalid(error.what(),
              "\n  the frames of a stream share one build: if a size is meant to change, bound it with --dim "
              "'SYM<=N'");
    }
    Invalid(sets[count].name, ": an input that decides a shape changes within the stream");
  }
  return count;
}

}  // namespace onnxcc
