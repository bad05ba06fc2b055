// What the generated files record of their compilation.
#pragma once

#include "tools/job.h"

namespace onnxcc {

// The options are those that bear on the code and differ from their defaults, in a fixed order and spelling,
// so that two ways to ask for the same code give the same bytes. A file stands as `#` and a hash of what was
// read from it.
Provenance ProvenanceOf(const Imported& imported, const Derivation& derivation,
                        const CompileOptions& options);

}  // namespace onnxcc
