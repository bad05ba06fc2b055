#include "emit/threads.h"

#include <algorithm>

#include "emit/names.h"
#include "support/text.h"

namespace onnxcc {
namespace {

constexpr std::string_view kParameters = "(int parts, void (*task)(void *work, int part), void *work)";

}  // namespace

std::string DeclareParallelFor(const Unit& unit) {
  if (unit.threads < 2) return "";
  const std::string caps = Capitals(unit.prefix);
  return Cat(
      "\n",
      Comment(Cat("Large kernels run in up to ", caps, "_THREADS parts: through OpenMP if the source is ",
                  "built with it, and otherwise one after another. To use threads of your own, define ", caps,
                  "_PARALLEL_FOR as the name of your function. It calls task(work, part) once for ",
                  "each part from 0 to parts - 1, in any order, and returns when all have finished.")),
      "#define ", caps, "_THREADS ", unit.threads, "\n#ifdef ", caps, "_PARALLEL_FOR\nvoid ", caps,
      "_PARALLEL_FOR", kParameters, ";\n#endif\n");
}

std::string DefineParallelFor(const Unit& unit) {
  if (std::ranges::none_of(unit.program.kernels, [](const Kernel& kernel) { return kernel.parts > 1; }))
    return "";
  const std::string caps = Capitals(unit.prefix);
  return Cat("\n#ifndef ", caps, "_PARALLEL_FOR\n#define ", caps, "_PARALLEL_FOR parallel_for\n",
             "static void parallel_for", kParameters, " {\n#ifdef _OPENMP\n",
             "#pragma omp parallel for num_threads(", caps, "_THREADS) schedule(static, 1)\n#endif\n",
             "  for (int part = 0; part < parts; ++part) task(work, part);\n}\n#endif\n");
}

std::string DefineSplitKernel(const Unit& unit, const Kernel& kernel, const std::string& name,
                              const std::vector<std::string>& parameters) {
  std::vector<std::string> members;
  std::string arguments;
  for (size_t k = 0; k < parameters.size(); ++k) {
    const Expr& parameter = kernel.parameters[k];
    members.push_back(parameters[k].substr(parameters[k].find_last_of(" *") + 1));
    arguments +=
        Cat("call->", members[k],
            IsScratch(kernel, parameter) ? Cat(" + (index_t)part * ", ScratchStride(parameter)) : "", ", ");
  }
  return Cat("struct ", name, "_call { ", Join(parameters, "; "), "; };\n",                     //
             "static void ", name, "_task(void *work, int part) {\n",                           //
             "  const struct ", name, "_call *call = (const struct ", name, "_call *)work;\n",  //
             "  ", name, "_part(", arguments, "part);\n}\n",                                    //
             "static void ", name, "(", Join(parameters), ") {\n",                              //
             "  struct ", name, "_call call = {", Join(members), "};\n",                        //
             "  ", Capitals(unit.prefix), "_PARALLEL_FOR(", kernel.parts, ", ", name, "_task, &call);\n}\n");
}

}  // namespace onnxcc
