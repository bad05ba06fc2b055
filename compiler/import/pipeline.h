// The steps around a translation, which need the whole model.
//
//   1. The dimensions that follow from others get their bounds (ties.h).
//   2. The model is translated with our own formulas, and its states are paired.
//   3. If there is outside code, the back ends choose their regions by the types and shapes of step 2, and
//      the model is translated again with calls. The first graph stays, as the reference for `verify`.
#pragma once

#include "import/import.h"
#include "import/source.h"

namespace onnxcc {

// `source` must be arranged.
Imported ImportArranged(Source source, const ImportOptions& given);

}  // namespace onnxcc
