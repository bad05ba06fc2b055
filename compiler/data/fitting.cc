// Imports a model to suit a data set. Each dimension that is still open gets the size that it has in the
// data, and the capacities grow to hold its sequences and strings. If the import then fails because an input
// decides a shape, that input becomes a constant with the data's value, and the import is tried again.
#include <algorithm>

#include "data/data_sets.h"
#include "import/blockers.h"
#include "import/inputs.h"
#include "import/read.h"
#include "import/ties.h"

namespace onnxcc {
namespace {

// An input with more elements than this carries data, and is never made a constant unasked.
constexpr int64_t kMaxShapeElements = 64;

// Whether `set` fits the model, and agrees with the inputs that were made constants.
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
  if (data.kind == Data::kTensor || data.kind == Data::kStrings) shapes.push_back(data.shape());
  for (const std::string& text : data.strings) limits.string = std::max(limits.string, std::ssize(text));
  limits.sequence = std::max(limits.sequence, std::ssize(data.items));
  for (const Data& item : data.items) Measure(item, shapes, limits);
}

// Settles the dimensions of `input` that neither the model nor the options do.
void FitShape(const Declaration& input, const Data& data, ImportOptions& options) {
  std::vector<Ints> shapes;
  Measure(data, shapes, options.limits);
  if (options.shapes.contains(input.name)) return;
  // An empty sequence or optional shows no shape, so any will do.
  if (shapes.empty()) shapes.emplace_back(input.dims ? input.dims->size() : 1, 1);
  Ints largest = shapes[0];
  const size_t rank = input.dims ? input.dims->size() : largest.size();
  for (const Ints& shape : shapes) {
    if (shape.size() != rank) {
      Invalid("the data for input '", input.name, "' has the wrong rank: its shape is [", Join(shape),
              "], but the model takes ", rank, " axes");
    }
    std::ranges::transform(largest, shape, largest.begin(), std::ranges::max);
  }
  if (!input.dims) {
    options.shapes[input.name] = largest;
    return;
  }
  for (size_t axis = 0; axis < largest.size(); ++axis) {
    const DeclaredDim& dim = (*input.dims)[axis];
    if (dim.size || options.FixesOrBounds(dim.name) || options.FixesOrBounds(AxisName(input, axis))) continue;
    const bool is_uniform =
        std::ranges::all_of(shapes, [&](const Ints& s) { return s[axis] == largest[axis]; });
    (is_uniform ? options.dims : options.dim_bounds)[AxisName(input, axis)] = largest[axis];
  }
}

// Makes constants of the small inputs that the blockers ask for. Returns whether there was a new one.
bool BindConstants(const Blockers& blockers, const DataSet& set, ImportOptions& options) {
  const size_t before = options.values.size();
  for (const Blocker& blocker : blockers) {
    for (const std::string& name : blocker.constants) {
      const auto data = set.inputs.find(name);
      if (data == set.inputs.end() || data->second.tensor.size() > kMaxShapeElements) continue;
      options.values.emplace(name, data->second.tensor);
    }
  }
  return options.values.size() > before;
}

void NoteWhatDataDecided(const SourceGraph& signature, const ImportOptions& given,
                         const ImportOptions& fitted, const DataSet& set, Strings& notes) {
  for (const auto& [name, value] : fitted.values) {
    if (!given.values.contains(name))
      notes.push_back(Cat("input '", name, "' decides a shape, so it is a constant taken from the data"));
  }
  AddNew(notes, set.notes);
  std::map<std::string, int64_t> sizes = SizesFromData(given, fitted);
  // Unasked, `compile` takes an open leading dimension for a batch of the usual size.
  for (const Declaration& input : signature.inputs) {
    if (!input.dims || input.dims->empty() || !input.containers.empty()) continue;
    const auto batch = sizes.find(AxisName(input, 0));
    if (batch != sizes.end() && batch->second == input.dims->front().usual_size.value_or(1))
      sizes.erase(batch);
  }
  if (!sizes.empty()) {
    const auto assignment = [](const auto& size) { return Cat(size.first, "=", size.second); };
    notes.push_back(Cat("these sizes are taken from the data: ", Join(sizes, ", ", assignment),
                        "; compile needs them as --dim, --shape or --capacity"));
  }
}

}  // namespace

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

Imported ImportFor(const std::filesystem::path& file, const ImportOptions& given, const DataSet& set) {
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
      NoteWhatDataDecided(signature, options, fitted, set, imported.notes);
      return imported;
    } catch (const Blocked& blocked) {
      if (!BindConstants(blocked.blockers(), set, fitted)) throw;
    }
  }
}

size_t CountServed(const Imported& imported, std::span<const DataSet> sets) {
  size_t count = 1;
  while (count < sets.size() && Serves(imported, sets[count])) ++count;
  if (count == sets.size()) return count;

  const Model& model = imported.model;
  const DataSet& next = sets[count];
  const auto carries_on = [&](const Feedback& state) {
    const bool is_generator = model.generator && model.generator->input == state.input;
    return !is_generator && !next.inputs.contains(model.inputs[state.input].name);
  };
  if (std::ranges::none_of(model.states, carries_on)) return count;
  // Say why the set is not served: either its shapes do not fit, or else it changes a constant.
  try {
    Encode(imported, next);
  } catch (const Error& error) {
    Invalid(error.what(),
            "\n  the frames of a stream share one build: if a size is meant to change, bound it with --dim "
            "'SYM<=N'");
  }
  Invalid(next.name, ": an input that decides a shape changes within the stream");
}

}  // namespace onnxcc
