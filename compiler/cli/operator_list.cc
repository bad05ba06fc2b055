#include "cli/operator_list.h"

#include <map>
#include <ostream>
#include <string>
#include <vector>

#include "cli/console.h"
#include "import/import.h"
#include "import/tflite/reader.h"
#include "ops/operator.h"
#include "support/text.h"

namespace onnxcc {
namespace {

// It is in the table only to say why it is refused.
constexpr std::string_view kRefused = "ImageDecoder";

using Domain = std::map<std::string, int>;  // The first opset of each operator.

std::map<std::string, Domain> Domains() {
  std::map<std::string, Domain> domains;
  const auto add = [&](std::string_view name, int since) {
    const size_t dot = name.rfind('.');
    const std::string domain(dot == std::string_view::npos ? "ai.onnx" : name.substr(0, dot));
    domains[domain].emplace(name.substr(dot + 1), since);
  };
  for (const Operator& entry : AllOperators()) {
    if (entry.name != kRefused && !entry.name.starts_with(kOwnDomain)) add(entry.name, entry.since);
  }
  for (const std::string_view name : tflite::kResolvedOperators) add(name, 1);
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
      " and strings, also in sequences and optionals.\n", kRefused, " and complex numbers are refused.\n",
      "The domains tflite and custom hold the builtin and custom operators of .tflite files, in any "
      "version.\n");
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
