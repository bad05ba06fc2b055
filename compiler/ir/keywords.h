// The words that the printer and the parser share.
#pragma once

#include <algorithm>
#include <string_view>

namespace onnxcc {

// These are in the order of Reducer and of RunError.
inline constexpr std::string_view kReducerWords[] = {"sum", "product", "max", "min"};
inline constexpr std::string_view kRunErrorWords[] = {"size", "index", "shape", "weights", "call"};

inline bool IsAxisWord(std::string_view word) {
  return word.size() > 1 && word[0] == 'i' &&
         word.find_first_not_of("0123456789", 1) == std::string_view::npos;
}

// What a symbol cannot be called, since an expression or a node may start with it.
inline bool IsReservedWord(std::string_view word) {
  constexpr std::string_view kWords[] = {"acc",  "call",  "check", "concat", "constant", "false",   "if",
                                         "inf",  "let",   "loop",  "nan",    "reduce",   "reshape", "size",
                                         "sort", "state", "true",  "update", "while"};
  return IsAxisWord(word) || std::find(std::begin(kWords), std::end(kWords), word) != std::end(kWords);
}

}  // namespace onnxcc
