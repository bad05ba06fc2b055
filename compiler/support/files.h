// Reading and writing whole files. Failures are Fault::kInvalid, and name the file and the reason.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>
#include "support/lazy_text.h"

namespace onnxcc {

std::string ReadFile(const std::filesystem::path& path);

// For scratch files. What the user keeps goes through ReplaceFiles().
void WriteFile(const std::filesystem::path& path, std::string_view contents,
               const std::vector<std::string_view>& more = {});

struct NewFile {
  std::filesystem::path path;
  std::string_view contents;
  std::vector<std::string_view> more;  // Follows the contents, and need not be in one piece of memory.
  std::string_view opening;  // For CheckReplaceable(), if this kind of file bears none of the usual marks.
  LazyText text;             // Comes last.
};

// Writes all of the files or none: after a failure or an interrupt the earlier ones are as they were.
// Creates missing folders, writes through symbolic links, and refuses what CheckReplaceable() refuses.
void ReplaceFiles(const std::vector<NewFile>& files);

// A new private folder, removed with its contents.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

// Takes over the signals that stop a program, except those that are ignored. For main(), not for a library.
void RemoveTemporaryFoldersOnInterrupt();

}  // namespace onnxcc
