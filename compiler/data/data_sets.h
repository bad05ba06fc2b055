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
  std::vector<std::string> notes;  // These say how its arrays were matched with inputs and outputs.
  bool is_onnx_test_data = false;  // It comes from a folder of .pb files.
  // Under --stream a set is one call. The call either only warms the stream up, or has in `windows` the whole
  // inputs of the original model that end with it.
  bool warms_up = false;
  std::map<std::string, Data> windows;
};

// Reads the data for `model`. Without `sources` it reads the test_data_set_N folders beside the model, if
// any.
//
// A source is a CSV file (see data/tables.h), a .npy, .npz or .pb file, a folder of those three kinds, or a
// folder of test_data_set_N folders. The files of one folder make one set, and so do all the loose files
// together, but an archive that repeats a key starts another. data/data_files.h says which array goes to
// which input or output, and data/samples.h how an array of several samples is split. Arrays and columns
// named in `others` are passed over.
std::vector<DataSet> ReadDataSets(const std::filesystem::path& model,
                                  const std::vector<std::filesystem::path>& sources,
                                  const ImportOptions& options, const Strings& others = {});

// The .pb, .npy and .npz files of a folder, in the order in which they are read.
std::vector<std::filesystem::path> DataFilesIn(const std::filesystem::path& folder);

// Imports the model, and takes from the data what `given` leaves open: shapes, capacities and, with a note,
// the values of inputs that decide shapes. Import(file, result.options) gives the same model.
Imported ImportFor(const std::filesystem::path& file, const ImportOptions& given, const DataSet& set);

// What ImportFor() added to the `given` options: the extent of each INPUT:AXIS, and the capacities "sequence"
// and "string".
std::map<std::string, int64_t> SizesFromData(const ImportOptions& given, const ImportOptions& fitted);

// Counts the leading `sets` that can run on the model that was imported for the first. The next one needs
// another import, so this refuses it if it relies on the state that the sets before it leave behind.
size_t CountServed(const Imported& imported, std::span<const DataSet> sets);

// What one run of a model takes.
struct Arguments {
  Ints sizes;                   // One for each of Model::sizes.
  std::vector<Tensor> tensors;  // One for each of Model::inputs, in its exact shape.
};

// Spreads the inputs of `set` over the model's ports, and refuses data that does not fit. A state without
// data gets an empty tensor, which means that it carries on from the run before. `earlier` has the sizes of
// that run, and is empty after a reset.
Arguments Encode(const Imported& imported, const DataSet& set, const Ints& earlier = {});

// The dimensions of `shape` when Model::sizes have the values `sizes`.
Ints DimsAt(const Model& model, const Shape& shape, const Ints& sizes);

// Gathers the output ports into one value for each of Imported::outputs. `results` has a tensor for each
// port, of the port's element type and any shape: only its leading elements count, so it may be exact or at
// capacity.
std::vector<Data> Decode(const Imported& imported, const Ints& sizes, const std::vector<Tensor>& results);

}  // namespace onnxcc
