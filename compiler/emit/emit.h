// Program to C text. Nothing is decided here.
#pragma once

#include <string>

#include "ir/model.h"
#include "ir/program.h"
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
};

// The C function of each of the program's kernels.
std::vector<std::string> KernelNames(const Program& program);

std::string EmitHeader(const Unit& unit);
std::string EmitSource(const Unit& unit);

}  // namespace onnxcc
