// Reading and writing whole files. Failures are Fault::kInvalid, and name the file and the reason.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>
#include "support/lazy_text.h"

namespace onnxcc {

std::string ReadFile(const std::filesystem::path& path);

// Writes a scratch file: `contents`, and then each of `more`. What the user keeps goes through
// ReplaceFiles().
void WriteFile(const std::filesystem::path& path, std::string_view contents,
               const std::vector<std::string_view>& more = {});

// A file to write. Its bytes are `contents`, then each of `more`, and then `text`, so a large file need not
// be in one piece of memory.
struct NewFile {
  std::filesystem::path path;
  std::string_view contents;
  std::vector<std::string_view> more;
  std::string_view opening;  // For CheckReplaceable(), if this kind of file bears none of the usual marks.
  LazyText text;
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

// Installs handlers that remove every TemporaryFolder before a signal stops the program. Signals that are
// ignored stay so. Only main() should call this, since a library must leave its host's handlers alone.
void RemoveTemporaryFoldersOnInterrupt();

}  // namespace onnxcc
