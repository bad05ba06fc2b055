// Changes the case of UTF-8 text in the generated code. A letter's other case may have another length, as Ⱥ
// has two bytes and ⱥ three. So each byte first says how many bytes it becomes, and a running sum of those
// gives its place in the result:
//
//   bytes     "Ⱥ" "Ⱥ" "b"
//   lengths    3   0   1
//   ends       3   3   4
#pragma once

#include "ir/graph.h"

namespace onnxcc {

using CaseMapping = char32_t (*)(char32_t);

// The most bytes that a string of `width` bytes can have in another case.
inline int64_t WidthInOtherCase(int64_t width) { return width + width / 2; }

// Maps each letter of `rows`, which is [strings, bytes], and gives [strings, width]. A string that no longer
// fits stops the run with an error. Bytes that are not UTF-8 stay as they are.
Value WithCase(Value rows, CaseMapping mapping, int64_t width);

}  // namespace onnxcc
