#include "cli/operator_list.h"

#include <map>
#include <ostream>
#include <string>
#include <vector>

#include "cli/console.h"
#include "import/import.h"
#include "ops/operator.h"
#include "support/text.h"

namespace onnxcc {
namespace {

// It is in the table only to say why it is refused.
constexpr std::string_view kRefused = "ImageDecoder";

using Domain = std::map<std::string, int>;  // The first opset of each operator.

std::map<std::string, Domain> Domains() {
  std::map<std::string, Domain> domains;
  for (const Operator& entry : AllOperators()) {
    if (entry.name == kRefused) continue;
    const size_t dot = entry.name.rfind('.');
    const std::string domain(dot == std::string_view::npos ? "ai.onnx" : entry.name.substr(0, dot));
    domains[domain].emplace(entry.name.substr(dot + 1), entry.since);
  }
  return domains;
}

std::string Coverage() {
  std::vector<DType> types;
  for (int code = 1; code <= UINT8_MAX; ++code) {
    if (const auto type = DTypeFromOnnx(code)) types.push_back(*type);
  }
  return Cat(
      "Each operator converts from the opset shown, with each later version's own meaning, up to opset ",
      kNewestOpset, " of ai.onnx.\nElement types: ", Join(types),
      " and strings, also in sequences and optionals.\n", kRefused, " and complex numbers are refused.\n");
}

}  // namespace

void PrintOperators(std::ostream& out) {
  for (const auto& [domain, operators] : Domains()) {
    out << Painted(out, Colour::kBold, domain) << " (" << operators.size() << ")\n";
    Table table("ll");
    for (const auto& [name, since] : operators) table.Add({name, Cat(since, "+")});
    table.Print(out);
    out << "\n";
  }
  out << Coverage();
}

void PrintOperatorsAsMarkdown(std::ostream& out) {
  out << "# Operators\n\n<!-- Made by `onnxcc ops --markdown > docs/operators.md`. -->\n\n" << Coverage();
  for (const auto& [domain, operators] : Domains()) {
    out << "\n## " << domain << "\n\n| Operator | From opset |\n|---|---|\n";
    for (const auto& [name, since] : operators) out << "| " << name << " | " << since << " |\n";
  }
}

}  // namespace onnxcc
