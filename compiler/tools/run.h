// The outputs that the generated code gives for some data.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "tools/harness.h"

namespace onnxcc {

struct RunResults {
  struct Set {
    std::string name;
    std::vector<std::pair<std::string, Data>> outputs;  // In graph order.
  };
  std::vector<Set> sets;
  std::vector<std::string> notes;
};

// The sets are consecutive calls. Random operators draw as they do after NAME_seed with `seed`.
RunResults RunOnData(const Job& job, uint64_t seed);

}  // namespace onnxcc
