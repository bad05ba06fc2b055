#include "tools/c_compiler.h"

#include <algorithm>
#include <sstream>

#include "support/error.h"
#include "support/files.h"
#include "support/text.h"

namespace onnxcc {

namespace fs = std::filesystem;

Command operator+(Command front, const Command& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

bool HasFlag(const Command& command, std::string_view start) {
  return std::ranges::any_of(command, [&](const std::string& word) { return word.starts_with(start); });
}

Command Optimizing(const Command& cc) { return HasFlag(cc, "-O") ? cc : cc + Command{"-O2"}; }

Command WithTargetFlags(const Command& cc, const Target& target) {
  if (HasFlag(cc, "-march") || HasFlag(cc, "-mcpu")) return cc;
  Command tuned = cc;
  for (const std::string& flag : SplitCommand(target.c_flags)) {
    const std::string name = flag.substr(0, flag.find('='));
    const std::string negated = "-mno-" + name.substr(2);
    if (!HasFlag(cc, name + "=") && !std::ranges::count(cc, negated)) tuned.push_back(flag);
  }
  return tuned;
}

bool Offers(const Command& cc, std::string_view feature_test) {
  if (feature_test.empty()) return true;
  const TemporaryFolder scratch;
  const fs::path probe = scratch.path() / "probe.c";
  WriteFile(probe, Cat("#if !(", feature_test, ")\n#error\n#endif\n"));
  return RunProcess(cc + Command{"-E", probe}).status == 0;
}

std::optional<std::string> FallbackNote(const Command& cc, const Target& target) {
  if (Offers(cc, target.feature_test)) return std::nullopt;
  for (const Subset& subset : target.subsets) {
    if (Offers(cc, subset.feature_test)) return Cat(cc[0], " ", subset.note);
  }
  return Cat(cc[0], " does not build for ", target.name, ", so this runs the plain C fallback");
}

void RequireProgram(const std::string& name, std::string_view packages) {
  if (FindProgram(name)) return;
  Fail(Fault::kTool, "cannot find the program '", name, "'\n  install it with: sudo apt install ", packages);
}

fs::path CompileInSections(const Command& cc, const fs::path& folder, const std::string& stem) {
  fs::path object = folder / (stem + ".o");
  RunTool(cc + SplitCommand(kStrict) +
          Command{"-ffunction-sections", "-fdata-sections", "-c", folder / (stem + ".c"), "-o", object});
  return object;
}

Command CompileLinked(const Command& cc, const Command& words, const fs::path& folder) {
  Command linked;
  for (const std::string& word : words) {
    if (word.starts_with('-')) {
      linked.push_back(
          word.starts_with("-L") && word.size() > 2 ? "-L" + fs::absolute(word.substr(2)).string() : word);
    } else if (!fs::is_regular_file(word)) {
      Invalid("--link: there is no file '", word, "'");
    } else if (word.ends_with(".c")) {
      linked.push_back(folder / Cat("linked", linked.size(), ".o"));
      RunTool(cc + Command{"-I", folder, "-c", word, "-o", linked.back()});
    } else {
      linked.push_back(fs::absolute(word));
    }
  }
  return linked;
}

Footprint LinkAlone(const Command& linker, const Command& entries, const std::string& size_program,
                    const fs::path& folder) {
  RunTool(linker + Command{"-Wl,--gc-sections,--entry=" + Join(entries, ",--undefined="), "-lm", "-o",
                           "alone.elf"},
          folder);
  const std::string table = RunTool({size_program, "alone.elf"}, folder);
  std::istringstream row(table.substr(table.find('\n') + 1));
  int64_t text = 0;
  int64_t data = 0;
  int64_t bss = 0;
  if (!(row >> text >> data >> bss)) Fail(Fault::kTool, "cannot understand ", size_program, ":\n", table);
  return {.flash_bytes = text + data, .static_bytes = data + bss};
}

}  // namespace onnxcc
