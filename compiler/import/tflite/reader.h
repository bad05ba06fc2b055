// Reads a TFLite file into the plain structs of import/source.h.
#pragma once

#include <array>
#include <filesystem>
#include <string_view>

#include "import/source.h"

namespace onnxcc::tflite {

// Builtin operators become nodes of the domain "tflite", and the others of "custom". Variables become states.
Source Read(const std::filesystem::path& path);

// Reads the inputs, without the variables, and the outputs.
SourceGraph ReadSignature(const std::filesystem::path& path);

// The reader resolves these itself, so they have no formula.
inline constexpr std::array<std::string_view, 2> kResolvedOperators = {"tflite.CALL_ONCE",
                                                                       "tflite.VAR_HANDLE"};

}  // namespace onnxcc::tflite
