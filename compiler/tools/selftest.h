// From test data to the runs of NAME_selftest.
#pragma once

#include <vector>

#include "tools/job.h"

namespace onnxcc {

// `job` with the runs that its self-test data holds, at the tolerances of `verify`. Notes where the evaluator
// stands in for golden outputs.
Job WithSelfTests(Job job, Imported& imported);

}  // namespace onnxcc
