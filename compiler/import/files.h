// Opening the files that a user or a model names.
#pragma once

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <optional>
#include <string>

namespace onnxcc {

// Refuses what is missing, unreadable or a folder, in a message that leaves the name to the caller.
std::ifstream OpenInput(const std::filesystem::path& file);

bool IsTflite(const std::filesystem::path& file);  // By its content.

// Why a file that did not parse as a model is none: "this is a Git LFS pointer…".
std::string Diagnose(const std::filesystem::path& file);

// Says so, if a file of data is a Git LFS pointer.
void RefuseLfsPointer(const std::filesystem::path& file);

// Weights stored beside `model`. They must lie in its folder, or in the one that it is a link into, as in a
// Hugging Face cache.
std::string ReadExternalData(const std::filesystem::path& model, const std::string& location, int64_t offset,
                             int64_t length);

}  // namespace onnxcc
