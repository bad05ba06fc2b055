// Program to C text. Only names, and the layout of a weights file, are decided here.
#pragma once

#include <span>
#include <string>

#include "emit/selftest.h"
#include "emit/signature.h"
#include "emit/weights_file.h"
#include "ir/model.h"
#include "ir/program.h"
#include "support/lazy_text.h"
#include "target/target.h"

namespace onnxcc {

// What the two files are made from.
struct Unit {
  std::string file_name;  // Without its ending.
  std::string prefix;     // Of every external name.
  const Model& model;
  const Program& program;
  const Target& target;
  bool io_in_arena = false;
  // NAME_prepare. Its outputs are the inputs of `program` that follow those of the model.
  const Program* preparation = nullptr;
  const WeightsFile* weights_file = nullptr;
  std::span<const SelfTest> self_tests;
  int threads = 1;
  Signature signature;  // It follows from the fields above.
};

// The C function of each of the program's kernels.
std::vector<std::string> KernelNames(const Program& program, const Target& target);

// The body of the header: all that a caller's object depends on.
std::string EmitDeclarations(const Unit& unit);

std::string EmitHeader(const Unit& unit);
LazyText EmitSource(const Unit& unit);

}  // namespace onnxcc
