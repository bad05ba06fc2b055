// One translation of an arranged Source into a Model: the inputs become parameters, the walker builds the
// nodes, and the outputs become ports.
#pragma once

#include <functional>

#include "import/calls.h"
#include "import/frame.h"
#include "import/import.h"
#include "import/source.h"

namespace onnxcc {

// Takes the options as they are, and leaves --state and the random generator for the caller to finish, as
// pipeline.cc does. `on_walked` sees the tensors of the main graph before dead nodes are dropped.
Imported Translate(const Source& source, const ImportOptions& options, CallBuilder& calls,
                   const std::function<void(const Frame&)>& on_walked = nullptr);

}  // namespace onnxcc
