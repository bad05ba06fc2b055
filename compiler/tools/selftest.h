// From test data to the runs of NAME_selftest.
#pragma once

#include "tools/derive.h"

namespace onnxcc {

// The loader's job, with a run for each set of its self-test data, at the tolerances of `verify`. Where
// golden outputs are missing the evaluator computes them, and `imported` gets a note.
Job WithSelfTests(const ModelLoader& loader, Imported& imported);

}  // namespace onnxcc
