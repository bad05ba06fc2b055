// Proposes a whole command for a model with open dimensions, so that the user need not work out a dozen
// options.
//
// The states are guessed from the names that exporters use. A trial translation then shows which dimensions
// the nodes fix and which belong to caches, and the rest get bounds that suit most uses. For a decoder it
// adds:
//
//   --dim '0<=past_length<=2048' --dim 'length<=128' --state 'past_key_values.*=present.*' --last logits:1
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "import/import.h"
#include "import/source.h"

namespace onnxcc {

// Returns a command whose import has been tried and works, if one is found. It keeps the `given` options that
// concern the signature. `source` must be arranged.
std::optional<std::string> ProposeCommand(const std::filesystem::path& file, const Source& source,
                                          const ImportOptions& given);

}  // namespace onnxcc
