// Advice for a mistyped name.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace onnxcc {

// "; did you mean 'NAME'?" for the nearest of `known`, or nothing if none is near.
std::string DidYouMean(std::string_view word, const std::vector<std::string>& known);

}  // namespace onnxcc
