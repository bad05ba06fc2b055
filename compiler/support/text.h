// Building strings from anything that prints to a stream.
#pragma once

#include <algorithm>
#include <sstream>
#include <string>
#include <string_view>
#include <vector>

namespace onnxcc {

using Strings = std::vector<std::string>;

// Appends those of `more` that `list` lacks.
inline void AddNew(Strings& list, const Strings& more) {
  for (const std::string& text : more) {
    if (std::find(list.begin(), list.end(), text) == list.end()) list.push_back(text);
  }
}

template <typename... Parts>
std::string Cat(const Parts&... parts) {
  std::ostringstream out;
  (out << ... << parts);
  return std::move(out).str();
}

// Prints `show(item)` for each item, with `separator` between them.
template <typename Range, typename Show>
std::string Join(const Range& range, std::string_view separator, const Show& show) {
  std::ostringstream out;
  std::string_view before;
  for (const auto& item : range) {
    out << before << show(item);
    before = separator;
  }
  return std::move(out).str();
}

template <typename Range>
std::string Join(const Range& range, std::string_view separator = ", ") {
  return Join(
      range, separator, [](const auto& item) -> const auto& { return item; });
}

}  // namespace onnxcc
