// Program to C text. Every loop and every offset is already decided, so this layer chooses only names and the
// layout of a weights file.
//
// The result is "the pair", NAME.h and NAME.c. A feature that adds to both, such as state or a self-test, has
// one file here with a Declare function for the header and a Define function for the source.
#pragma once

#include <span>
#include <string>

#include "emit/names.h"
#include "emit/selftest.h"
#include "emit/signature.h"
#include "emit/weights_file.h"
#include "ir/model.h"
#include "ir/program.h"
#include "support/lazy_text.h"
#include "target/target.h"

namespace onnxcc {

// Everything that the pair is made from.
struct Unit {
  std::string file_name;  // NAME, without ".c" or ".h".
  std::string prefix;     // NAME as a C identifier. Every external name starts with it.
  const Model& model;
  const Program& program;
  const Target& target;
  bool io_in_arena = false;
  // The body of NAME_prepare, or null. Its outputs are the inputs of `program` that follow the model's own.
  const Program* preparation = nullptr;
  const WeightsFile* weights_file = nullptr;  // Null if the weights are defined in the source.
  std::span<const SelfTest> self_tests;
  int threads = 1;
  bool uses_doubles = false;  // Whether either program needs a `double` of 64 bits.
  Signature signature;        // DescribeSignature() derives it from the fields above.

  // The prefix in capitals. Every macro of the header starts with it.
  std::string MacroPrefix() const { return Capitals(prefix); }
};

// The part of the header on which a caller's object code depends. emit/stamp.h hashes it.
std::string EmitDeclarations(const Unit& unit);

std::string EmitHeader(const Unit& unit);
// The text of each weight is made only when it is written, so that a large model is never one string.
LazyText EmitSource(const Unit& unit);

}  // namespace onnxcc
