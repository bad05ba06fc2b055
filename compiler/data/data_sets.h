// Test data: reading it, and carrying it to and from the ports of a model.
#pragma once

#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "import/data.h"
#include "import/import.h"
#include "support/text.h"

namespace onnxcc {

// The inputs of one run and the outputs that it should give, by their ONNX names. Outputs may be missing.
struct DataSet {
  std::string name;
  std::map<std::string, Data> inputs;
  std::map<std::string, Data> outputs;
  std::vector<std::string> notes;  // On how its arrays were matched with tensors.
  bool is_onnx_test_data = false;  // From a folder of .pb files.
  // A call of a stream either only warms it up, or knows the windows that end with it.
  bool warms_up = false;
  std::map<std::string, Data> windows;
};

// A CSV file is read as data/tables.h says. Any other source is a file, a folder of files, or a folder of
// test_data_set_N folders. The .npy, .npz and .pb files of a folder make one set, as do all loose ones,
// unless archives repeat a key. An array goes to the tensor that it names, or to `input_K` or `output_K`, or
// else takes the next free input and then output. Without sources, the sets beside the model, which may be
// none. The states of `options` are the last to be free, and one without an axis of samples goes to the first
// sample only. Arrays with one of the names `others` belong to no tensor.
std::vector<DataSet> ReadDataSets(const std::filesystem::path& model,
                                  const std::vector<std::filesystem::path>& sources,
                                  const ImportOptions& options, const Strings& others = {});

// The .pb, .npy and .npz files of a folder, in the order in which they are read.
std::vector<std::filesystem::path> DataFilesIn(const std::filesystem::path& folder);

// Imports with what `given` leaves open taken from the data: shapes, capacities and, with a note, the
// values of inputs that decide shapes. Import(file, result.options) gives the same model.
Imported ImportFor(const std::filesystem::path& file, const ImportOptions& given, const DataSet& set);
// What ImportFor() added to the `given` options: the extent of each INPUT:AXIS, and the capacities "sequence"
// and "string".
std::map<std::string, int64_t> SizesFromData(const ImportOptions& given, const ImportOptions& fitted);
// How many of the leading `sets` can run on the model that was imported for the first. Refuses a stream that
// would lose its state to another build.
size_t CountServed(const Imported& imported, std::span<const DataSet> sets);

struct Arguments {
  Ints sizes;                   // One for each of Model::sizes.
  std::vector<Tensor> tensors;  // One for each of Model::inputs, in its exact shape.
};
// Refuses data that does not fit the model. A state without data is an empty tensor: it carries on from the
// run before, whose sizes were `earlier`. Those are empty after a reset.
Arguments Encode(const Imported& imported, const DataSet& set, const Ints& earlier = {});
Ints DimsAt(const Model& model, const Shape& shape, const Ints& sizes);

// One value for each of Imported::outputs. `results` has a tensor for each output port, of the port's
// element type and any shape: only its leading elements count, so it may be exact or at capacity.
std::vector<Data> Decode(const Imported& imported, const Ints& sizes, const std::vector<Tensor>& results);

}  // namespace onnxcc
