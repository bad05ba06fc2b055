// What a model needs of code that is not ours.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "ir/graph.h"

namespace onnxcc {

// The few lines of C between a CallOp and the function that does its work.
struct Glue {
  std::string function;
  std::string declaration;  // For NAME.h, unless
  std::string header;       // this one declares it, for NAME.c to include.
  // Of a function that takes the pointers input0..., output0... and scratch, and returns 0 if all went well.
  std::string body;
};

struct Outside {
  std::map<std::string, Glue> glue;          // By CallOp::function.
  std::map<std::string, std::string> files;  // To write beside the pair, by name.
  // The graph with our own formulas in place of calls, wherever we have them.
  std::optional<Graph> reference;
};

}  // namespace onnxcc
