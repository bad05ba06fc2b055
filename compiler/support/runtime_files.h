// The files of runtime/, which the build embeds in the compiler.
#pragma once

#include <string_view>
#include <vector>

namespace onnxcc {

struct EmbeddedFile {
  std::string_view path;  // Below runtime/, such as "board/harness.c".
  std::string_view text;
};

std::vector<EmbeddedFile> RuntimeFiles();

// The text of a file that exists.
std::string_view RuntimeFile(std::string_view path);

}  // namespace onnxcc
