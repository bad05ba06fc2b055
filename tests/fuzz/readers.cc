// The libFuzzer target for everything that onnxcc parses. ONNXCC_READER chooses the reader. It may accept a
// file or refuse it; anything else, an internal error included, is a finding.
#include <cstdlib>
#include <iostream>
#include <map>

#include "import/import.h"
#include "import/numpy.h"
#include "ir/text.h"
#include "ir/verify.h"
#include "plan/tuning.h"
#include "support/error.h"
#include "support/files.h"

namespace onnxcc {
namespace {

using Path = std::filesystem::path;
using Reader = void (*)(const Path&);

// What a reader refuses is fine, but what it accepts must pass this.
void RequireSound(const Graph& graph) {
  try {
    Verify(graph);
  } catch (const Error& error) {
    Fail(Fault::kInternal, "the graph does not verify: ", error.what());
  }
}

void ImportModel(const Path& file) { RequireSound(Import(file, {}).model.graph); }

void ReadAsEveryKind(const Path& file) {
  for (const Data::Kind kind : {Data::kTensor, Data::kSequence, Data::kOptional}) {
    try {
      ReadData(file, kind);
    } catch (const Error& error) {
      if (error.fault() == Fault::kInternal) throw;
    }
  }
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
      {"model", ImportModel},
      {"tflite", ImportModel},  // Its seeds differ.
      {"tensor", ReadAsEveryKind},
      {"npy", [](const Path& file) { ReadNpy(file); }},
      {"npz",
       [](const Path& file) {
         for (const ArchivedArray& array : OpenNpz(file)) array.read();
       }},
      {"tuning", ReadTuning},
      {"text", [](const Path& file) { Print(Parse(ReadFile(file))); }},
  };
  const char* name = std::getenv("ONNXCC_READER");
  if (name == nullptr || !readers.contains(name)) Fail(Fault::kUsage, "ONNXCC_READER names no reader");
  return readers.at(name);
}

}  // namespace
}  // namespace onnxcc

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  static const onnxcc::Reader read = onnxcc::ChosenReader();
  static const onnxcc::TemporaryFolder folder;
  const onnxcc::Path file = folder.path() / "input";
  onnxcc::WriteFile(file, {data, size});
  try {
    read(file);
  } catch (const onnxcc::Error& error) {
    if (error.fault() != onnxcc::Fault::kInternal) return 0;
    std::cerr << error.what() << '\n';
    std::abort();
  }
  return 0;
}
