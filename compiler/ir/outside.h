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
  // The user's function is declared either by `declaration`, which goes into NAME.h, or by `header`, which
  // NAME.c includes.
  std::string declaration;
  std::string header;
  // The body of a C function that takes the pointers input0..., output0... and scratch, and returns 0 if all
  // went well.
  std::string body;
};

struct Outside {
  std::map<std::string, Glue> glue;          // By CallOp::function.
  std::map<std::string, std::string> files;  // To write beside the pair, by name.
  // The graph with our own formulas in place of calls, wherever we have them.
  std::optional<Graph> reference;
};

}  // namespace onnxcc
