#include "tools/toolchain.h"

namespace onnxcc {

std::unique_ptr<Toolchain> FindToolchain(const Target& target, const ToolOptions& options,
                                         const std::filesystem::path& folder) {
  if (!target.board || !options.run.empty()) return MakeHostToolchain(target, options, folder);
  Command cc = SplitCommand(options.cc);
  if (cc.empty()) cc = {std::string(target.board->compiler)};
  const auto is_named = [&](std::string_view part) {
    return std::filesystem::path(cc[0]).filename().string().find(part) != std::string::npos;
  };
  if (target.board->kind == BoardKind::kCortexM && (is_named("clang") || is_named("-eabi")))
    return MakeCortexMToolchain(target, cc, options.link, folder);
  if (target.board->kind == BoardKind::kRiscv && is_named("-elf-"))
    return MakeRiscvToolchain(target, cc, options.link, folder);
  if (target.board->kind == BoardKind::kAvr && is_named("avr-"))
    return MakeAvrToolchain(cc, options.link, folder);
  return MakeHostToolchain(target, options, folder);
}

}  // namespace onnxcc
