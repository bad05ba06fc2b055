#include "data/data_files.h"

#include <absl/strings/ascii.h>
#include <absl/strings/strip.h>

#include <algorithm>
#include <functional>
#include <set>

#include "import/numpy.h"
#include "import/onnx/value_files.h"
#include "import/state.h"
#include "support/error.h"

namespace onnxcc {
namespace {

namespace fs = std::filesystem;
using Paths = std::vector<fs::path>;

enum class Role : uint8_t { kInput, kOutput };

// The role that a name such as "input_0" or "output_12" stands for.
std::optional<Role> RoleOfOrdinal(const std::string& name) {
  absl::string_view rest = name;
  const bool is_input = absl::ConsumePrefix(&rest, "input_");
  if (!is_input && !absl::ConsumePrefix(&rest, "output_")) return std::nullopt;
  if (rest.empty() || !std::ranges::all_of(rest, absl::ascii_isdigit)) return std::nullopt;
  return is_input ? Role::kInput : Role::kOutput;
}

std::string Ordinal(Role role, size_t number) {
  return Cat(role == Role::kInput ? "input_" : "output_", number);
}

// An input or output that may get data.
struct Slot {
  const Declaration* declared;
  Role role;
  std::string ordinal;    // Its name by position, such as "input_0".
  std::string filled_by;  // The description of its array, once it has one.
};

// Where the name of an array comes from, which says how much it means.
enum class Naming : uint8_t {
  kKey,       // It is a key in an archive, which the writer chose.
  kPosition,  // NumPy made it up: arr_0, arr_1 and so on.
  kFile,      // It is the name of the file, without its extension.
};

struct Array {
  std::string name;
  Naming naming;
  std::string description;  // How messages name it.
  std::function<Data(Data::Kind)> read;
  std::string stored_name;  // The name inside a .pb file, if any.
};

std::vector<Array> ArraysOf(const fs::path& file, const SourceGraph& signature) {
  std::vector<Array> arrays;
  if (file.extension() == ".npz") {
    for (const ArchivedArray& member : OpenNpz(file)) {
      arrays.push_back({member.name, member.name.starts_with("arr_") ? Naming::kPosition : Naming::kKey,
                        Cat("the array '", member.name, "'"),
                        [member](Data::Kind) { return member.read(); }});
    }
    return arrays;
  }
  Array& array = arrays.emplace_back(Array{file.stem().string(), Naming::kFile, file.string(),
                                           [file](Data::Kind kind) { return ReadData(file, kind); }});
  if (file.extension() != ".pb") return arrays;
  const auto is_container = [](const Declaration& declared) { return !declared.containers.empty(); };
  array.stored_name = onnx::StoredName(file, Data::kTensor);
  if (array.stored_name.empty() && (std::ranges::any_of(signature.inputs, is_container) ||
                                    std::ranges::any_of(signature.outputs, is_container))) {
    array.stored_name = onnx::StoredName(file, Data::kSequence);
  }
  return arrays;
}

bool AreEqual(const Data& a, const Data& b) {
  return a.tensor == b.tensor && a.dims == b.dims && a.strings == b.strings &&
         std::ranges::equal(a.items, b.items, AreEqual);
}

// Whether `data` is rather the true classes of the samples than values of this output: whole numbers or text,
// where the output has a row of scores. Those are floats, or bytes in a quantised model.
bool LooksLikeLabels(const Data& data, const Declaration& output) {
  const bool are_classes =
      data.kind == Data::kStrings || (data.kind == Data::kTensor && IsInteger(data.tensor.dtype()));
  const std::optional<DType> type = DTypeFromOnnx(output.element_type);
  if (!are_classes || !type || !output.dims || output.dims->empty()) return false;
  const int64_t scores = output.dims->back().size.value_or(1);
  if (scores == 1) return false;
  const bool has_rows_of_scores = !data.shape().empty() && data.shape().back() == scores;
  if (IsFloat(*type)) return !has_rows_of_scores || data.shape().size() < output.dims->size();
  return Bits(*type) == 8 && !has_rows_of_scores;
}

// Where the files of a set came from.
enum class Listing : uint8_t { kNamedByUser, kFoundInFolder };

// Fills one data set.
class Matcher {
 public:
  Matcher(const SourceGraph& signature, const ImportOptions& options, Listing listing) : listing_(listing) {
    for (size_t k = 0; k < signature.inputs.size(); ++k)
      slots_.push_back({&signature.inputs[k], Role::kInput, Ordinal(Role::kInput, k)});
    for (size_t k = 0; k < signature.outputs.size(); ++k)
      slots_.push_back({&signature.outputs[k], Role::kOutput, Ordinal(Role::kOutput, k)});
    std::set<std::pair<Role, std::string>> states;
    for (const auto& [input, output] : StatePairs(signature, options))
      states.insert({{Role::kInput, input}, {Role::kOutput, output}});
    const auto is_state = [&](const Slot& slot) { return states.contains({slot.role, slot.declared->name}); };
    std::ranges::stable_sort(slots_, {}, is_state);
  }

  DataSet Match(const std::string& name, const std::vector<Array>& arrays) && {
    set_.name = name;
    std::vector<const Array*> left;
    for (const Array& array : arrays) {
      if (!PlaceByStoredName(array, arrays)) left.push_back(&array);
    }
    std::erase_if(left, [&](const Array* array) { return PlaceByName(*array, arrays); });
    for (const Array* array : left) PlaceAnywhere(*array);
    return std::move(set_);
  }

 private:
  std::map<std::string, Data>& ValuesOf(const Slot& slot) {
    return slot.role == Role::kInput ? set_.inputs : set_.outputs;
  }

  void Fill(Slot& slot, const Array& array) {
    ValuesOf(slot)[slot.declared->name] = array.read(slot.declared->kind());
    slot.filled_by = array.description;
  }

  // Puts the array into the first free slot that `suits`, and returns whether there was one.
  bool FillFirst(const Array& array, const std::function<bool(const Slot&)>& suits) {
    const auto slot =
        std::ranges::find_if(slots_, [&](const Slot& s) { return s.filled_by.empty() && suits(s); });
    if (slot != slots_.end()) Fill(*slot, array);
    return slot != slots_.end();
  }

  // Some tools store one name in all of their files, which then tells nothing.
  bool PlaceByStoredName(const Array& array, const std::vector<Array>& all) {
    const std::optional<Role> role = RoleOfOrdinal(array.name);
    const auto is_namesake = [&](const Array& other) {
      return other.stored_name == array.stored_name && RoleOfOrdinal(other.name) == role;
    };
    if (array.stored_name.empty() || std::ranges::count_if(all, is_namesake) > 1) return false;
    return FillFirst(array, [&](const Slot& slot) {
      return slot.declared->name == array.stored_name && slot.role == role.value_or(slot.role);
    });
  }

  bool PlaceByName(const Array& array, const std::vector<Array>& all) {
    const auto by_name = [&](const Slot& slot) { return slot.declared->name == array.name; };
    const auto by_ordinal = [&](const Slot& slot) { return slot.ordinal == array.name; };
    // Keras calls a model's first input "input_1". Beside an input_0, that name is a position all the same.
    const std::optional<Role> role = RoleOfOrdinal(array.name);
    const bool is_numbered =
        role && array.naming == Naming::kFile && std::ranges::count(all, Ordinal(*role, 0), &Array::name) > 0;
    if ((!is_numbered && FillFirst(array, by_name)) || FillFirst(array, by_ordinal)) return true;

    // A second array for the same tensor is accepted if it is a copy.
    const auto taken = std::ranges::find_if(
        slots_, [&](const Slot& slot) { return by_ordinal(slot) || (!is_numbered && by_name(slot)); });
    if (taken == slots_.end()) return false;
    const Data& earlier = ValuesOf(*taken).at(taken->declared->name);
    if (!AreEqual(array.read(taken->declared->kind()), earlier)) {
      Invalid(taken->filled_by, " and ", array.description, " give different data for '",
              taken->declared->name, "'\n  remove one of them");
    }
    return true;
  }

  // An array without a telling name must find a slot if the user asked for it. Otherwise a note says what
  // became of it.
  void PlaceAnywhere(const Array& array) {
    const std::optional<Role> role = RoleOfOrdinal(array.name);
    const bool is_surplus_file = role && array.naming == Naming::kFile && listing_ == Listing::kFoundInFolder;
    if (is_surplus_file && role == Role::kOutput)
      Invalid(array.description,
              " belongs to no output of the model\n  remove it, or name it after its output");
    const bool is_asked_for = listing_ == Listing::kNamedByUser && array.naming != Naming::kKey;
    const auto slot = is_surplus_file ? slots_.end() : std::ranges::find(slots_, "", &Slot::filled_by);
    const auto note = [&](const std::string& fate) {
      set_.notes.push_back(Cat(array.description, " names no input or output, and is ", fate));
    };
    if (slot == slots_.end()) {
      if (is_asked_for) Fail(Fault::kUsage, "no input or output is left for ", array.description);
      return note("not used");
    }
    try {
      if (!is_asked_for && slot->role == Role::kOutput &&
          LooksLikeLabels(array.read(slot->declared->kind()), *slot->declared)) {
        return note("not used; if it holds the true classes, name it with --labels");
      }
      Fill(*slot, array);
    } catch (const Error& error) {
      // Pickled objects and the like, which people save beside their tensors.
      if (is_asked_for || error.fault() != Fault::kUnsupported) throw;
      return note("not used");
    }
    if (!is_asked_for && array.naming != Naming::kPosition)
      note(Cat("taken for '", slot->declared->name, "'"));
  }

  Listing listing_;
  std::vector<Slot> slots_;  // States come last.
  DataSet set_;
};

// The input that an array is named after, directly or by its position; or else the array's own name.
std::string TargetName(const Array& array, const SourceGraph& signature) {
  if (std::ranges::count(signature.inputs, array.name, &Declaration::name) > 0) return array.name;
  for (size_t k = 0; k < signature.inputs.size(); ++k) {
    if (array.name == Ordinal(Role::kInput, k)) return signature.inputs[k].name;
  }
  return array.name;
}

// Gathers the arrays of `files` into one set, until an archive repeats a tensor and so starts the next.
std::vector<DataSet> ReadSets(const SourceGraph& signature, const Paths& files, const ImportOptions& options,
                              const Strings& others, Listing listing) {
  std::vector<DataSet> sets;
  std::vector<Array> arrays;
  Strings names;
  const auto finish = [&] {
    sets.push_back(Matcher(signature, options, listing)
                       .Match(Join(std::exchange(names, {})), std::exchange(arrays, {})));
  };
  const auto target = [&](const Array& array) { return TargetName(array, signature); };
  const auto repeats = [&](const Array& array) {
    // Two archives of unnamed arrays may hold the inputs and the outputs of one set. More are samples.
    const bool holds_samples = files.size() > 2 || arrays.size() > signature.inputs.size();
    const bool is_key = array.naming == Naming::kKey || (array.naming == Naming::kPosition &&
                                                         listing == Listing::kFoundInFolder && holds_samples);
    return is_key && std::ranges::count(arrays, target(array), target) > 0;
  };
  for (const fs::path& file : files) {
    std::vector<Array> more = ArraysOf(file, signature);
    std::erase_if(more, [&](const Array& array) { return std::ranges::count(others, array.name) > 0; });
    if (std::ranges::any_of(more, repeats)) finish();
    names.push_back(file.string());
    std::ranges::move(more, std::back_inserter(arrays));
  }
  if (!names.empty()) finish();
  return sets;
}

}  // namespace

std::vector<DataSet> ReadDataFiles(const SourceGraph& signature, const Paths& files,
                                   const ImportOptions& options, const Strings& others) {
  return ReadSets(signature, files, options, others, Listing::kNamedByUser);
}

std::vector<DataSet> ReadDataFolder(const SourceGraph& signature, const fs::path& folder, Paths files,
                                    const ImportOptions& options, const Strings& others) {
  if (files.empty() && !signature.inputs.empty())
    Invalid(folder.string(), ": it holds no .pb, .npy or .npz file, and no test_data_set_0");
  if (files.empty()) return {{.name = folder.string()}};
  // The loose files belong together, and their set is named after the folder.
  const auto is_archive = [](const fs::path& file) { return file.extension() == ".npz"; };
  std::ranges::stable_sort(files, {}, is_archive);
  std::vector<DataSet> sets = ReadSets(signature, files, options, others, Listing::kFoundInFolder);
  if (!is_archive(files[0])) sets[0].name = folder.string();
  return sets;
}

}  // namespace onnxcc
