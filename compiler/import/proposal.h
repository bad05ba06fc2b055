// A whole command for a model with open dimensions, so that the user need not work out a dozen options.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "import/source.h"

namespace onnxcc {

// It has the `given` options that concern the signature, and has been tried as far as the import. `source`
// must be arranged.
std::optional<std::string> ProposeCommand(const std::filesystem::path& file, const Source& source,
                                          const ImportOptions& given);

}  // namespace onnxcc
