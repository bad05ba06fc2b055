#include "support/process.h"

#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>

#include "support/error.h"

namespace onnxcc {
namespace {

namespace fs = std::filesystem;

// The statuses that a shell would report.
constexpr int kSignalled = 128;
constexpr int kCannotExecute = 126;
constexpr size_t kLongestQuotation = 4000;

bool IsExecutable(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored) && access(path.c_str(), X_OK) == 0;
}

// This runs in the child of a fork, where only async-signal-safe calls are allowed.
[[noreturn]] void ExecInChild(const char* program, char* const* arguments, const char* folder, int output) {
  const int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
  if (dup2(nothing, STDIN_FILENO) >= 0 && dup2(output, STDOUT_FILENO) >= 0 &&
      dup2(output, STDERR_FILENO) >= 0 && (*folder == '\0' || chdir(folder) == 0)) {
    execv(program, arguments);
  }
  _exit(kCannotExecute);
}

// Returns all output but the lines that `reader` takes.
std::string ReadToEnd(int descriptor, const LineReader& reader) {
  std::string kept;
  std::string unread;
  std::array<char, 65536> block{};
  for (ssize_t count = 0; (count = read(descriptor, block.data(), block.size())) != 0;) {
    if (count > 0) unread.append(block.data(), count);
    if (count < 0 && errno != EINTR) break;
    size_t start = 0;
    for (size_t end = 0; reader && (end = unread.find('\n', start)) != std::string::npos; start = end + 1) {
      if (!reader(std::string_view(unread).substr(start, end - start)))
        kept.append(unread, start, end + 1 - start);
    }
    unread.erase(0, start);
  }
  return kept + unread;
}

std::string Ending(int status) {
  if (status == kCannotExecute) return "could not be run on this machine";
  if (status > kSignalled) return Cat("was ended by a signal (", strsignal(status - kSignalled), ")");
  return Cat("failed with status ", status);
}

}  // namespace

Command SplitCommand(std::string_view text) {
  Command words;
  bool in_word = false;
  char quote = 0;
  for (const char c : text) {
    const bool separates = quote == 0 && (c == ' ' || c == '\t' || c == '\n');
    if (!separates && !in_word) words.emplace_back();
    in_word = !separates;
    if (quote == 0 && (c == '"' || c == '\'')) {
      quote = c;
    } else if (quote == c) {
      quote = 0;
    } else if (in_word) {
      words.back() += c;
    }
  }
  if (quote != 0) Fail(Fault::kUsage, "a quote is not closed in: ", text);
  return words;
}

std::optional<fs::path> FindProgram(const std::string& name) {
  if (name.find('/') != std::string::npos) {
    return IsExecutable(name) ? std::optional(fs::absolute(name)) : std::nullopt;
  }
  const char* search = std::getenv("PATH");
  for (const auto folder : absl::StrSplit(search != nullptr ? search : "/usr/bin:/bin", ':')) {
    const fs::path path = fs::path(std::string(folder)) / name;
    if (IsExecutable(path)) return fs::absolute(path);
  }
  return std::nullopt;
}

Finished RunProcess(const Command& command, const fs::path& folder, const LineReader& reader) {
  ONNXCC_CHECK(!command.empty());
  const std::optional<fs::path> program = FindProgram(command[0]);
  if (!program) Fail(Fault::kTool, "cannot find the program '", command[0], "'");
  Command words = command;
  words[0] = program->string();
  std::vector<char*> arguments;
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);

  std::array<int, 2> ends{};
  if (pipe(ends.data()) != 0) Fail(Fault::kTool, "cannot start ", command[0], ": ", std::strerror(errno));
  for (const int end : ends) fcntl(end, F_SETFD, FD_CLOEXEC);
  const pid_t child = fork();
  if (child == 0) ExecInChild(program->c_str(), arguments.data(), folder.c_str(), ends[1]);
  const int reason = errno;
  close(ends[1]);
  if (child < 0) {
    close(ends[0]);
    Fail(Fault::kTool, "cannot start ", command[0], ": ", std::strerror(reason));
  }
  Finished finished;
  try {
    finished.output = ReadToEnd(ends[0], reader);
  } catch (...) {
    close(ends[0]);
    kill(child, SIGKILL);
    waitpid(child, nullptr, 0);
    throw;
  }
  close(ends[0]);
  int status = 0;
  while (waitpid(child, &status, 0) < 0) {
    if (errno != EINTR) Fail(Fault::kTool, "cannot wait for ", command[0], ": ", std::strerror(errno));
  }
  finished.status = WIFEXITED(status) ? WEXITSTATUS(status) : kSignalled + WTERMSIG(status);
  return finished;
}

std::string RunTool(const Command& command, const fs::path& folder, const LineReader& reader) {
  Finished finished = RunProcess(command, folder, reader);
  if (finished.status != 0) {
    Fail(Fault::kTool, command[0], " ", Ending(finished.status), "\n  ", Join(command, " "), "\n  ",
         absl::StrReplaceAll(finished.output.substr(0, kLongestQuotation), {{"\n", "\n  "}}));
  }
  return std::move(finished.output);
}

}  // namespace onnxcc
