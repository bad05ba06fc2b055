#include "emit/outside.h"

#include <set>

#include "support/error.h"

namespace onnxcc {
namespace {

// The distinct values that `member` has in the glue of the program's kernels, without the empty one.
Strings DistinctGlue(const Unit& unit, std::string Glue::*member) {
  std::set<std::string> seen = {""};
  Strings texts;
  for (const Kernel& kernel : unit.program.kernels) {
    if (kernel.outside.empty()) continue;
    const std::string& text = unit.model.outside.glue.at(kernel.outside).*member;
    if (seen.insert(text).second) texts.push_back(text);
  }
  return texts;
}

}  // namespace

std::string DeclareOutsideFunctions(const Unit& unit) {
  const std::string& run = unit.signature.run.name;
  if (std::ranges::count(DistinctGlue(unit, &Glue::function), run) > 0)
    Fail(Fault::kUsage, "the model and its outside code would both define ", run,
         "; choose another name with -o");
  return Join(DistinctGlue(unit, &Glue::declaration), "",
              [](const std::string& text) { return "\n" + text; });
}

std::string IncludeOutsideHeaders(const Unit& unit) {
  return Join(DistinctGlue(unit, &Glue::header), "",
              [](const std::string& name) { return "#include <" + name + ">\n"; });
}

}  // namespace onnxcc
