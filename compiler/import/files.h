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

// Goes by the content of the file, not by its name.
bool IsTflite(const std::filesystem::path& file);

// Explains a file that did not parse as a model, from its first bytes: "this is a Git LFS pointer…".
std::string Diagnose(const std::filesystem::path& file);

// Refuses a file of data that is only a Git LFS pointer.
void RefuseLfsPointer(const std::filesystem::path& file);

// Reads weights that are stored beside `model`. They must lie in its folder. If the model is a symbolic link,
// as in a Hugging Face cache, they may also be a link into the same folder as it.
std::string ReadExternalData(const std::filesystem::path& model, const std::string& location, int64_t offset,
                             int64_t length);

}  // namespace onnxcc
