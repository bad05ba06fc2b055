// ReplaceFiles() works in three rounds, with interrupts held back. It writes each new file beside its target,
// then renames the old file away and the new one into place, and at last removes the old ones. A failure
// before the last round renames the old files back.
#include "support/files.h"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <set>
#include <system_error>

#include "support/error.h"
#include "support/ownership.h"

namespace onnxcc {
namespace {

namespace fs = std::filesystem;

struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, CloseFile>;

std::error_code LastError() { return {errno, std::generic_category()}; }

void Require(const std::error_code& error, std::string_view action, const fs::path& path) {
  if (error) Fail(Fault::kInvalid, "cannot ", action, " ", path.string(), ": ", error.message());
}

std::error_code TryWrite(const fs::path& path, const NewFile& text) {
  File file(std::fopen(path.c_str(), "wb"));
  const auto put = [&](std::string_view part) {
    return std::fwrite(part.data(), 1, part.size(), file.get()) == part.size();
  };
  const bool written = file && put(text.contents) && std::ranges::all_of(text.more, put) &&
                       text.text.WriteTo(put) && std::fclose(file.release()) == 0;
  return written ? std::error_code() : LastError();
}

// The signals that ask a program to stop.
constexpr std::array kInterrupts = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGXFSZ};

// Holds those signals back for its lifetime.
class DeferredInterrupts {
 public:
  DeferredInterrupts() {
    sigset_t held;
    sigemptyset(&held);
    for (const int signal : kInterrupts) sigaddset(&held, signal);
    pthread_sigmask(SIG_BLOCK, &held, &earlier_);
  }
  DeferredInterrupts(const DeferredInterrupts&) = delete;
  DeferredInterrupts& operator=(const DeferredInterrupts&) = delete;
  ~DeferredInterrupts() { pthread_sigmask(SIG_SETMASK, &earlier_, nullptr); }

 private:
  sigset_t earlier_{};
};

// One file on its way into place. Unless it is kept, its destructor restores what was there.
class Replacement {
 public:
  explicit Replacement(const fs::path& path)
      : path_(FollowLinks(path)), fresh_(Beside(path_, "new")), earlier_(Beside(path_, "old")) {}
  Replacement(const Replacement&) = delete;
  Replacement& operator=(const Replacement&) = delete;
  ~Replacement() {
    std::error_code ignored;
    if (!kept_ && placed_) fs::remove(path_, ignored);
    if (!kept_ && displaced_) fs::rename(earlier_, path_, ignored);
    if (kept_) fs::remove(earlier_, ignored);
    fs::remove(fresh_, ignored);
  }

  void Write(const NewFile& text) const {
    std::error_code error;
    if (path_.has_parent_path()) fs::create_directories(path_.parent_path(), error);
    Require(error, "write", path_);
    Require(TryWrite(fresh_, text), "write", path_);
  }

  void Place() {
    std::error_code error;
    fs::rename(path_, earlier_, error);
    displaced_ = !error;
    if (displaced_ || error == std::errc::no_such_file_or_directory) fs::rename(fresh_, path_, error);
    Require(error, "replace", path_);
    placed_ = true;
  }

  void Keep() { kept_ = true; }

 private:
  static fs::path Beside(const fs::path& path, std::string_view role) {
    return path.parent_path() / Cat(".", path.filename().string(), ".", getpid(), ".", role);
  }

  fs::path path_;
  fs::path fresh_;
  fs::path earlier_;
  bool displaced_ = false;  // An old file lies at `earlier_`.
  bool placed_ = false;     // The new file lies at `path_`.
  bool kept_ = false;
};

// The signal handler reads this, so it changes only while interrupts are deferred.
std::set<fs::path> temporary_folders;

// A signal handler must not allocate, which rules out walking the folders here.
void CleanUpAndStop(int signal) {
  for (const fs::path& folder : temporary_folders) {
    const pid_t child = fork();
    if (child == 0) _exit(execl("/bin/rm", "rm", "-rf", folder.c_str(), nullptr));
    if (child > 0) waitpid(child, nullptr, 0);
  }
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

}  // namespace

std::string ReadFile(const fs::path& path) {
  const File file(std::fopen(path.c_str(), "rb"));
  if (!file) Require(LastError(), "read", path);
  std::string contents;
  std::error_code unknown_size;
  if (const auto size = fs::file_size(path, unknown_size); !unknown_size) contents.reserve(size);
  std::array<char, 1 << 16> block{};
  while (!std::feof(file.get())) {
    contents.append(block.data(), std::fread(block.data(), 1, block.size(), file.get()));
    if (std::ferror(file.get())) Require(LastError(), "read", path);
  }
  return contents;
}

void WriteFile(const fs::path& path, std::string_view contents, const std::vector<std::string_view>& more) {
  Require(TryWrite(path, {path, contents, more}), "write", path);
}

void ReplaceFiles(const std::vector<NewFile>& files) {
  std::set<fs::path> targets;
  for (const NewFile& file : files) {
    CheckReplaceable(file.path, file.opening);
    std::error_code unreachable;  // The write reports it.
    const fs::path target = fs::weakly_canonical(fs::absolute(FollowLinks(file.path)), unreachable);
    if (!unreachable && !targets.insert(target).second)
      Fail(Fault::kUsage, "two of the outputs would be written to ", target.string());
  }
  const DeferredInterrupts deferred;
  std::vector<std::unique_ptr<Replacement>> replacements;
  for (const NewFile& file : files) {
    replacements.emplace_back(std::make_unique<Replacement>(file.path))->Write(file);
  }
  std::ranges::for_each(replacements, &Replacement::Place);
  std::ranges::for_each(replacements, &Replacement::Keep);
}

TemporaryFolder::TemporaryFolder() {
  std::error_code error;
  std::string pattern = fs::absolute(fs::temp_directory_path(error) / "onnxcc-XXXXXX").string();
  Require(error, "use", "$TMPDIR");
  const DeferredInterrupts deferred;
  if (mkdtemp(pattern.data()) == nullptr) Require(LastError(), "create", pattern);
  path_ = pattern;
  temporary_folders.insert(path_);
}

TemporaryFolder::~TemporaryFolder() {
  const DeferredInterrupts deferred;
  std::error_code ignored;
  fs::remove_all(path_, ignored);
  temporary_folders.erase(path_);
}

void RemoveTemporaryFoldersOnInterrupt() {
  for (const int signal : kInterrupts) {
    if (std::signal(signal, SIG_IGN) != SIG_IGN) std::signal(signal, CleanUpAndStop);
  }
}

}  // namespace onnxcc
