// The operator table, for people.
#pragma once

#include <iosfwd>

namespace onnxcc {

void PrintOperators(std::ostream& out);
void PrintOperatorsAsMarkdown(std::ostream& out);  // The whole of docs/operators.md.

}  // namespace onnxcc
