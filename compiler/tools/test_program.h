// The generated sources of the test program. runtime/board/harness.c is the same for every model, and learns
// of the model's buffers and functions from a header, signature.h.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "driver/compile.h"

namespace onnxcc {

struct TestProgram {
  std::string source;        // model.c
  std::string header;        // model.h
  std::string signature;     // signature.h
  std::string kernel_hooks;  // In front of the source, these lines make it measure each kernel.
  WeightsFile weights;
  Report report;

  // A hash that tells this program from that of any other compilation.
  std::string FirmwareId() const;
};

// Compiles the model under the name "model", whatever `options` call it.
TestProgram MakeTestProgram(const Model& model, CompileOptions options);

// All the sources of the test program for a board at a serial port, by name.
std::map<std::string, std::string> FirmwareFiles(const Model& model, const CompileOptions& options);

// The test program has a buffer for every port. These are the bytes of them all.
int64_t PortBytes(const Model& model);

}  // namespace onnxcc
