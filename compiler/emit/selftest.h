// NAME_selftest, which runs the model on data that is compiled in.
#pragma once

#include <string>
#include <vector>

#include "ir/tensor.h"

namespace onnxcc {

struct Unit;

// One run of the self-test.
struct SelfTest {
  static constexpr int kFailure = 100;  // The value of NAME_ERR_SELFTEST, which no run returns.

  // The leading elements of an output. Each may differ from its value by absolute + relative * |value|.
  struct Expectation {
    size_t port;
    Tensor values;
    double absolute = 0;
    double relative = 0;
    // Empty, or for each element a tolerance that replaces `absolute` where it is larger.
    std::vector<double> slack;
  };

  std::string name;
  Ints sizes;
  std::vector<Tensor> inputs;  // A state whose tensor is empty carries on from the run before.
  std::vector<Expectation> outputs;
};

std::string DeclareSelfTest(const Unit& unit);
// Appends the definitions of its tensors to `data`, and its functions to `code`.
void DefineSelfTest(const Unit& unit, std::string& data, std::string& code);

}  // namespace onnxcc
