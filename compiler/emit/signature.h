// The parameters of NAME_run, which the header and the source must agree on.
#pragma once

#include <string>
#include <vector>

#include "emit/emit.h"

namespace onnxcc {

struct Signature {
  explicit Signature(const Unit& unit);
  // With `own_names`, parameters get a prefix that keeps them apart from everything in the source file.
  std::string Prototype(bool own_names) const;

  const Unit& unit;
  std::vector<std::string> sizes;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
};

// The part of the NAME_ERR_ macro after the prefix.
std::string ErrorName(RunError error);

}  // namespace onnxcc
