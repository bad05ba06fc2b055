// The libFuzzer target for everything that onnxcc parses. ONNXCC_READER chooses the reader. It may accept a
// file or refuse it; anything else, an internal error included, is a finding.
#include <cstdlib>
#include <iostream>
#include <map>
#include <string>

#include "data/data_sets.h"
#include "data/tables.h"
#include "import/import.h"
#include "import/numpy.h"
#include "import/onnx/value_files.h"
#include "import/read.h"
#include "import/source.h"
#include "ir/text.h"
#include "ir/verify.h"
#include "plan/tuning.h"
#include "support/error.h"
#include "support/files.h"

namespace onnxcc {
namespace {

using Path = std::filesystem::path;

struct Reader {
  void (*read)(const Path&);
  const char* file_name = "input";  // Data files are told apart by their extensions.
};

std::string Variable(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr) Fail(Fault::kUsage, name, " is not set");
  return value;
}

// Lets a reader go on to its next way of reading the file after a refusal.
template <typename Read>
void MayRefuse(Read read) {
  try {
    read();
  } catch (const Error& error) {
    if (error.fault() == Fault::kInternal) throw;
  }
}

// What a reader refuses is fine, but what it accepts must pass this.
void RequireSound(const Graph& graph) {
  try {
    Verify(graph);
  } catch (const Error& error) {
    Fail(Fault::kInternal, "the graph does not verify: ", error.what());
  }
}

void ImportModel(const Path& file) {
  MayRefuse([&] { ReadSignature(file); });
  RequireSound(Import(file, {}).model.graph);
}

// The seeds keep their tensors in this file. Its content does not matter; their offsets and lengths do.
void ImportWithExternalData(const Path& file) {
  WriteFile(file.parent_path() / "tensors.bin", std::string(4096, '\1'));
  ImportModel(file);
}

void ReadAsEveryKind(const Path& file) {
  for (const Data::Kind kind : {Data::kTensor, Data::kSequence, Data::kOptional}) {
    MayRefuse([&] { onnx::StoredName(file, kind); });
    MayRefuse([&] { ReadData(file, kind); });
  }
}

// Takes the file as --data of each model in the folder ONNXCC_MODELS, as far as the arguments of a call.
void ReadAsData(const Path& file) {
  static const std::map<Path, Imported> models = [] {
    std::map<Path, Imported> all;
    try {
      for (const auto& entry : std::filesystem::directory_iterator(Variable("ONNXCC_MODELS")))
        all.emplace(entry.path(), Import(entry.path(), {}));
    } catch (const Error& error) {
      // As a refusal, this would pass for every input.
      Fail(Fault::kInternal, "cannot import the models: ", error.what());
    }
    return all;
  }();
  for (const auto& model : models) {
    MayRefuse([&] {
      for (const DataSet& set : ReadDataSets(model.first, {file}, {})) Encode(model.second, set);
    });
  }
}

void ReadAsTable(const Path& file) {
  ReadAsData(file);
  ReadTableColumn(file, "label");
}

// What was read must be written so that it reads the same.
void ReadTuning(const Path& file) {
  const std::string printed = PrintTuning(ParseTuning(ReadFile(file)));
  try {
    ONNXCC_CHECK(PrintTuning(ParseTuning(printed)) == printed);
  } catch (const Error& error) {
    Fail(Fault::kInternal, "the tuning does not read back: ", error.what());
  }
}

Reader ChosenReader() {
  const std::map<std::string, Reader> readers = {
      {"model", {ImportModel}},
      {"tflite", {ImportModel}},  // Its seeds differ.
      {"external", {ImportWithExternalData}},
      {"tensor", {ReadAsEveryKind}},
      {"npy", {[](const Path& file) { ReadNpy(file); }}},
      {"npz", {[](const Path& file) {
         for (const ArchivedArray& array : OpenNpz(file)) array.read();
       }}},
      // Most changes to an archive break its checksums, so a lone array reaches the samples best.
      {"samples", {ReadAsData, "x.npy"}},
      {"csv", {ReadAsTable, "rows.csv"}},
      {"tuning", {ReadTuning}},
      {"text", {[](const Path& file) { Print(Parse(ReadFile(file))); }}},
  };
  return readers.at(Variable("ONNXCC_READER"));
}

}  // namespace
}  // namespace onnxcc

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  static const onnxcc::Reader reader = onnxcc::ChosenReader();
  static const onnxcc::TemporaryFolder folder;
  const onnxcc::Path file = folder.path() / reader.file_name;
  onnxcc::WriteFile(file, {data, size});
  try {
    reader.read(file);
  } catch (const onnxcc::Error& error) {
    if (error.fault() != onnxcc::Fault::kInternal) return 0;
    std::cerr << error.what() << '\n';
    std::abort();
  }
  return 0;
}
