// Which files onnxcc may replace: empty ones, and those that it wrote, which it knows by how they open. A
// file that the process has read as an input is never replaced, whatever it holds.
#pragma once

#include <filesystem>
#include <string_view>

namespace onnxcc {

// Records that `file` is an input. Thread-safe.
void ProtectInput(const std::filesystem::path& file);

// The file that a write to `path` would reach, after any symbolic links. It need not exist.
std::filesystem::path FollowLinks(const std::filesystem::path& path);

// Whether `path` is a regular file that starts with `opening`.
bool OpensWith(const std::filesystem::path& path, std::string_view opening);

// Refuses, by name, a file that onnxcc may not replace. It knows its own sources, headers, weights, tuning
// files, pages and ONNX regions. For any other kind of file, `opening` says how onnxcc begins it.
void CheckReplaceable(const std::filesystem::path& path, std::string_view opening = {});

}  // namespace onnxcc
