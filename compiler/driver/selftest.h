// From test data to the runs of NAME_selftest.
#pragma once

#include <vector>

#include "driver/harness.h"

namespace onnxcc {

// The runs that Job::data holds, with the tolerances of `verify`. Notes where the evaluator stands in for
// golden outputs.
std::vector<SelfTest> ReadSelfTests(const Job& job, Imported& imported);

}  // namespace onnxcc
