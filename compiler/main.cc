#include <csignal>

#include "cli/commands.h"
#include "support/files.h"

int main(int argc, char** argv) {
  std::signal(SIGXFSZ, SIG_IGN);  // A file size limit is then an error like a full disk.
  onnxcc::RemoveTemporaryFoldersOnInterrupt();
  return onnxcc::RunCommandLine({argv + 1, argv + argc});
}
