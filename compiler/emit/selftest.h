// NAME_selftest, which runs the model on data that is compiled in.
#pragma once

#include <string>
#include <vector>

#include "ir/tensor.h"

namespace onnxcc {

struct Unit;

// One run.
struct SelfTest {
  static constexpr int kFailure = 100;  // NAME_ERR_SELFTEST, apart from the codes of a run.

  struct Expectation {
    size_t port;
    Tensor values;        // Its leading elements,
    double absolute = 0;  // from which each may differ by absolute + relative * |value|.
    double relative = 0;
    std::vector<double>
        slack;  // For each element, what stands in for `absolute` if it is larger. May be empty.
  };

  std::string name;
  Ints sizes;
  std::vector<Tensor> inputs;  // A state that is empty carries on from the run before.
  std::vector<Expectation> outputs;
};

std::string DeclareSelfTest(const Unit& unit);
// Appends the definitions of its tensors to `data`, and its functions to `code`.
void DefineSelfTest(const Unit& unit, std::string& data, std::string& code);

}  // namespace onnxcc
