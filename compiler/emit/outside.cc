#include "emit/outside.h"

#include <set>

#include "support/error.h"

namespace onnxcc {
namespace {

// Each distinct text once, between `before` and `after`.
std::string Gather(const Unit& unit, std::string Glue::*member, std::string_view before,
                   std::string_view after) {
  std::set<std::string> seen = {""};
  std::string out;
  for (const Kernel& kernel : unit.program.kernels) {
    if (kernel.outside.empty()) continue;
    const Glue& glue = unit.model.outside.glue.at(kernel.outside);
    if (glue.function == unit.prefix + "_run")
      Fail(Fault::kUsage, "the model and its outside code would both define ", glue.function,
           "; choose another name with -o");
    if (seen.insert(glue.*member).second) out += Cat(before, glue.*member, after);
  }
  return out;
}

}  // namespace

std::string DeclareOutsideFunctions(const Unit& unit) { return Gather(unit, &Glue::declaration, "\n", ""); }

std::string IncludeOutsideHeaders(const Unit& unit) {
  return Gather(unit, &Glue::header, "#include <", ">\n");
}

}  // namespace onnxcc
