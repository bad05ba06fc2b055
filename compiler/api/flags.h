// The spelling of api::Options as words of a command line. Only the form of a value is checked here.
#pragma once

#include "api/parser.h"
#include "include/onnxcc/onnxcc.h"

namespace onnxcc {

// The flags that every command that compiles takes. They write to `options`.
Flags OptionFlags(api::Options& options);

}  // namespace onnxcc
