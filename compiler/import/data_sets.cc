// Finding data sets, and importing a model to suit one.
#include <algorithm>
#include <set>

#include "import/blockers.h"
#include "import/data_sets.h"
#include "import/inputs.h"
#include "import/numpy.h"
#include "import/samples.h"
#include "import/source.h"

namespace onnxcc {
namespace {

namespace fs = std::filesystem;

// An input with more elements than this carries data, and is never made a constant unasked.
constexpr int64_t kMostShapeElements = 64;

// One place in a data set.
struct Slot {
  const Declaration* declared;
  std::string alias;  // "input_0"
  std::map<std::string, Data>* values;
};

std::vector<Slot> SlotsOf(const SourceGraph& signature, DataSet& set) {
  std::vector<Slot> slots;
  for (size_t k = 0; k < signature.inputs.size(); ++k) {
    slots.push_back({&signature.inputs[k], Cat("input_", k), &set.inputs});
  }
  for (size_t k = 0; k < signature.outputs.size(); ++k) {
    slots.push_back({&signature.outputs[k], Cat("output_", k), &set.outputs});
  }
  return slots;
}

DataSet ReadFolder(const SourceGraph& signature, const fs::path& folder) {
  DataSet set{.name = folder.string()};
  for (const auto& [declared, alias, values] : SlotsOf(signature, set)) {
    for (const char* ending : {".npy", ".pb"}) {
      const fs::path file = folder / (alias + ending);
      if (fs::exists(file)) (*values)[declared->name] = ReadData(file, declared->kind());
    }
  }
  if (set.inputs.empty() && set.outputs.empty()) Invalid(set.name, ": it holds no input_0.pb or output_0.pb");
  return set;
}

DataSet ReadFiles(const SourceGraph& signature, const std::vector<fs::path>& files,
                  const ImportOptions& options) {
  struct Item {
    std::string name;
    std::function<Data(Data::Kind)> read;
  };
  std::vector<Item> items;
  for (const fs::path& file : files) {
    if (file.extension() != ".npz") {
      items.push_back({file.stem().string(), [file](Data::Kind kind) { return ReadData(file, kind); }});
      continue;
    }
    for (auto& array : ReadNpz(file)) {
      items.push_back({array.first, [data = std::move(array.second)](Data::Kind) { return data; }});
    }
  }
  DataSet set{.name = Join(files, ", ", [](const fs::path& file) { return file.string(); })};
  std::vector<Slot> free = SlotsOf(signature, set);
  // NOLINTNEXTLINE(modernize-use-ranges): clang 14 cannot make the subrange that the other returns.
  std::stable_partition(free.begin(), free.end(), [&](const Slot& slot) {
    return std::ranges::none_of(options.states, [&](const auto& state) {
      return slot.declared->name == (slot.values == &set.inputs ? state.first : state.second);
    });
  });
  const auto place = [&](const Item& item, std::vector<Slot>::iterator slot) {
    if (slot == free.end()) return false;
    (*slot->values)[slot->declared->name] = item.read(slot->declared->kind());
    free.erase(slot);
    return true;
  };
  std::erase_if(items, [&](const Item& item) {
    return place(item, std::ranges::find_if(free, [&](const Slot& slot) {
                   return slot.declared->name == item.name || slot.alias == item.name;
                 }));
  });
  for (const Item& item : items) {
    if (!place(item, free.begin()))
      Fail(Fault::kUsage, "no input or output is left for the array '", item.name, "'");
  }
  return set;
}

// In numeric order.
std::vector<fs::path> SetsIn(const fs::path& folder) {
  std::vector<fs::path> sets;
  std::error_code unreadable;
  for (const auto& entry : fs::directory_iterator(folder.empty() ? "." : folder, unreadable)) {
    const std::string name = entry.path().filename().string();
    if (name.starts_with("test_data_set_") && entry.is_directory()) sets.push_back(folder / name);
  }
  std::ranges::sort(sets, {}, [](const fs::path& set) { return std::pair(set.native().size(), set); });
  return sets;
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
                                  const ImportOptions& options) {
  const SourceGraph signature = ReadSignature(model);
  std::vector<fs::path> folders = sources.empty() ? SetsIn(model.parent_path()) : std::vector<fs::path>();
  std::vector<fs::path> files;
  for (const fs::path& source : sources) {
    std::error_code missing;
    if (!fs::is_directory(source, missing)) {
      files.push_back(source);
    } else if (const std::vector<fs::path> inside = SetsIn(source); inside.empty()) {
      folders.push_back(source);
    } else {
      folders.insert(folders.end(), inside.begin(), inside.end());
    }
  }
  std::vector<DataSet> sets;
  for (const fs::path& folder : folders) sets.push_back(ReadFolder(signature, folder));
  if (files.empty()) return sets;
  const DataSet stacked = ReadFiles(signature, files, options);
  std::vector<DataSet> samples = SplitSamples(signature, stacked);
  for (const auto& [input, output] : options.states) {
    const auto given = stacked.inputs.find(input);
    if (given == stacked.inputs.end() || given->second.tensor != samples[0].inputs.at(input).tensor) continue;
    for (size_t k = 1; k < samples.size(); ++k) samples[k].inputs.erase(input);
  }
  std::ranges::move(samples, std::back_inserter(sets));
  return sets;
}

Imported ImportFor(const fs::path& file, const ImportOptions& options, const DataSet& set) {
  ImportOptions fitted = options;
  for (const Declaration& input : ReadSignature(file).inputs) {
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
      return imported;
    } catch (const Blocked& blocked) {
      if (!BindConstants(blocked.blockers(), set, fitted)) throw;
    }
  }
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

}  // namespace onnxcc
