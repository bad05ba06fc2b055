#include "tools/build_folder.h"

#include <algorithm>
#include <map>
#include <regex>
#include <string>

#include "support/ownership.h"
#include "support/runtime_files.h"

namespace onnxcc {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kBoardFolder = "board/";
// A file of runtime/board/ is known by this many bytes, so the rest of it may change between releases.
constexpr size_t kOpeningBytes = 32;

// How each source of a build begins, by its name. The pair bears the usual mark.
std::map<std::string, std::string_view> Openings() {
  std::map<std::string, std::string_view> openings = {
      {"model.c", ""},
      {"model.h", ""},
      {"profiled.c", "void harness_begin(int kernel);"},
      {"signature.h", "#include \"model.h\"\n\nenum { SIZES"},
      {"memory.ld", "MEMORY {\n  VECTORS : ORIGIN = "},
  };
  for (const EmbeddedFile& file : RuntimeFiles()) {
    if (file.path.starts_with(kBoardFolder))
      openings.emplace(file.path.substr(kBoardFolder.size()), file.text.substr(0, kOpeningBytes));
  }
  return openings;
}

// Whether the toolchain or the test program makes a file of this name. Such files bear no mark. A file
// that is of no use to the user, such as a probe of the compiler, belongs in a TemporaryFolder instead.
bool IsByproduct(const std::string& name) {
  static const std::regex kNames(R"((model|profiled|alone|linked\d+)\.(o|exe|elf)|request|reply)");
  return std::regex_match(name, kNames);
}

}  // namespace

void CheckBuildFolder(const fs::path& folder) {
  const auto openings = Openings();
  for (const auto& [name, opening] : openings) CheckReplaceable(folder / name, opening);
  const bool built_before = OpensWith(folder / "harness.c", openings.at("harness.c"));
  std::error_code missing;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, missing)) {
    const bool left_by_a_build = built_before && !entry.is_symlink();
    if (IsByproduct(entry.path().filename()) && !left_by_a_build) CheckReplaceable(entry.path());
  }
}

void FillBuildFolder(const fs::path& folder, std::vector<NewFile> generated) {
  for (const EmbeddedFile& file : RuntimeFiles()) {
    if (file.path.starts_with(kBoardFolder))
      generated.push_back({file.path.substr(kBoardFolder.size()), file.text});
  }
  const auto openings = Openings();
  for (NewFile& file : generated) {
    file.opening = openings.at(file.path);
    file.path = folder / file.path;
  }
  ReplaceFiles(generated);
}

}  // namespace onnxcc
