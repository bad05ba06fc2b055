// From an arranged Source to a Model with its ports.
#pragma once

#include "import/source.h"

namespace onnxcc {

// With the options as they are, and without back ends or the states that they name.
Imported TranslateAlone(const Source& source, const ImportOptions& options);

// All that Import() does once it has arranged the file. Back ends take their nodes out of `source`.
Imported ImportArranged(Source& source, const ImportOptions& given);

}  // namespace onnxcc
