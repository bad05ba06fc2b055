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

using Paths = std::vector<fs::path>;

// Its files that are named input_K or output_K.
DataSet ReadFolder(const SourceGraph& signature, const fs::path& folder) {
  DataSet set{.name = folder.string()};
  for (const auto& [declared, alias, values] : SlotsOf(signature, set)) {
    for (const char* ending : {".npy", ".pb"}) {
      const fs::path file = folder / (alias + ending);
      if (fs::exists(file)) (*values)[declared->name] = ReadData(file, declared->kind());
    }
  }
  if (set.inputs.empty() && set.outputs.empty() && !signature.inputs.empty())
    Invalid(set.name, ": it holds no input_0.pb, input_0.npy, .npz file or test_data_set_0");
  return set;
}

struct Item {
  std::string name;
  std::function<Data(Data::Kind)> read;
  bool is_key = false;  // Of an archive, and chosen by its writer.
};

std::vector<Item> ItemsOf(const fs::path& file) {
  if (file.extension() != ".npz")
    return {{file.stem().string(), [file](Data::Kind kind) { return ReadData(file, kind); }}};
  std::vector<Item> items;
  for (auto& array : ReadNpz(file)) {
    items.push_back({array.first, [data = std::move(array.second)](Data::Kind) { return data; },
                     !array.first.starts_with("arr_")});
  }
  return items;
}

DataSet Match(const SourceGraph& signature, const std::string& name, std::vector<Item> items,
              const ImportOptions& options) {
  DataSet set{.name = name};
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
    if (item.is_key) {
      set.notes.push_back(Cat("the array '", item.name, "' names no input or output, and is ",
                              free.empty() ? "not used" : Cat("taken for '", free[0].declared->name, "'")));
    }
    if (!place(item, free.begin()) && !item.is_key)
      Fail(Fault::kUsage, "no input or output is left for the array '", item.name, "'");
  }
  return set;
}

std::vector<DataSet> ReadFiles(const SourceGraph& signature, const Paths& files,
                               const ImportOptions& options) {
  std::vector<DataSet> sets;
  std::vector<Item> items;
  Strings names;
  const auto finish = [&] {
    sets.push_back(Match(signature, Join(std::exchange(names, {})), std::exchange(items, {}), options));
  };
  for (const fs::path& file : files) {
    std::vector<Item> more = ItemsOf(file);
    const auto repeats = [&](const Item& item) {
      return item.is_key && std::ranges::count(items, item.name, &Item::name) > 0;
    };
    if (std::ranges::any_of(more, repeats)) finish();
    names.push_back(file.string());
    std::ranges::move(more, std::back_inserter(items));
  }
  if (!names.empty()) finish();
  return sets;
}

// In numeric order.
Paths EntriesOf(const fs::path& folder, bool (*is_wanted)(const fs::path&)) {
  Paths entries;
  std::error_code unreadable;
  for (const auto& entry : fs::directory_iterator(folder.empty() ? "." : folder, unreadable)) {
    if (is_wanted(entry.path())) entries.push_back(folder / entry.path().filename());
  }
  std::ranges::sort(entries, {}, [](const fs::path& path) { return std::pair(path.native().size(), path); });
  return entries;
}

bool IsSetFolder(const fs::path& path) {
  return path.filename().string().starts_with("test_data_set_") && fs::is_directory(path);
}
bool IsArchive(const fs::path& path) { return path.extension() == ".npz"; }
bool IsProto(const fs::path& path) { return path.extension() == ".pb"; }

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
                                  const ImportOptions& options) {
  const SourceGraph signature = ReadSignature(model);
  std::vector<DataSet> sets;
  const auto add_samples = [&](const std::vector<DataSet>& stacks) {
    for (const DataSet& stacked : stacks)
      std::ranges::move(SplitSamples(signature, stacked, options), std::back_inserter(sets));
  };
  const auto add_folder = [&](const fs::path& folder) {
    if (!EntriesOf(folder, IsProto).empty()) return sets.push_back(ReadFolder(signature, folder));
    const Paths archives = fs::exists(folder / "input_0.npy") ? Paths() : EntriesOf(folder, IsArchive);
    add_samples(archives.empty() ? std::vector{ReadFolder(signature, folder)}
                                 : ReadFiles(signature, archives, options));
  };
  if (sources.empty()) std::ranges::for_each(EntriesOf(model.parent_path(), IsSetFolder), add_folder);
  Paths files;
  for (const fs::path& source : sources) {
    std::error_code missing;
    if (!fs::is_directory(source, missing)) {
      files.push_back(source);
    } else {
      const Paths inside = EntriesOf(source, IsSetFolder);
      std::ranges::for_each(inside.empty() ? Paths{source} : inside, add_folder);
    }
  }
  add_samples(ReadFiles(signature, files, options));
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
      AddNew(imported.notes, set.notes);
      return imported;
    } catch (const Blocked& blocked) {
      if (!BindConstants(blocked.blockers(), set, fitted)) throw;
    }
  }
}

size_t CountServed(const Imported& imported, std::span<const DataSet> sets) {
  size_t count = 1;
  while (count < sets.size() && Serves(imported, sets[count])) ++count;
  for (const auto& [input, output] : imported.options.states) {
    if (count == sets.size() || sets[count].inputs.contains(input)) continue;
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
