#include "emit/threads.h"

#include <absl/strings/str_replace.h>
#include <absl/strings/substitute.h>

#include <algorithm>
#include <functional>

#include "support/text.h"

namespace onnxcc {
namespace {

constexpr const char* kParallelForComment =
    "Large kernels run in up to $0_THREADS parts: through OpenMP if the source is built with it, and "
    "otherwise one after another. To use threads of your own, define $0_PARALLEL_FOR as the name of your "
    "function. It calls task(work, part) once for each part from 0 to parts - 1, in any order, and returns "
    "when all have finished.";

constexpr const char* kParallelForDeclaration = R"(#define $0_THREADS $1
#ifdef $0_PARALLEL_FOR
void $0_PARALLEL_FOR(int parts, void (*task)(void *work, int part), void *work);
#endif
)";

constexpr const char* kDefaultParallelFor = R"(
#ifndef $0_PARALLEL_FOR
#define $0_PARALLEL_FOR parallel_for
static void parallel_for(int parts, void (*task)(void *work, int part), void *work) {
#ifdef _OPENMP
#pragma omp parallel for num_threads($0_THREADS) schedule(static, 1)
#endif
  for (int part = 0; part < parts; ++part) task(work, part);
}
#endif
)";

constexpr const char* kSplitKernel = R"(struct ${kernel}_call { ${members}; };
static void ${kernel}_task(void *work, int part) {
  const struct ${kernel}_call *call = (const struct ${kernel}_call *)work;
  ${kernel}_part(${unpacked}, part);
}
static void ${kernel}(${parameters}) {
  struct ${kernel}_call call = {${names}};
  ${NAME}_PARALLEL_FOR(${parts}, ${kernel}_task, &call);
}
)";

}  // namespace

std::string DeclareParallelFor(const Unit& unit) {
  if (unit.threads < 2) return "";
  return "\n" + Comment(absl::Substitute(kParallelForComment, unit.MacroPrefix())) +
         absl::Substitute(kParallelForDeclaration, unit.MacroPrefix(), unit.threads);
}

std::string DefineParallelFor(const Unit& unit) {
  const auto is_split = [](const Kernel& kernel) { return kernel.parts > 1; };
  if (std::ranges::none_of(unit.program.kernels, is_split)) return "";
  return absl::Substitute(kDefaultParallelFor, unit.MacroPrefix());
}

std::string DefineSplitKernel(const Unit& unit, const Kernel& kernel, const std::string& name,
                              const std::vector<KernelParameter>& parameters) {
  Strings unpacked;
  for (size_t k = 0; k < parameters.size(); ++k) {
    unpacked.push_back("call->" + parameters[k].name);
    if (IsScratch(kernel, kernel.parameters[k]))
      unpacked.back() += Cat(" + (index_t)part * ", ScratchStride(kernel.parameters[k]));
  }
  const auto declaration = std::mem_fn(&KernelParameter::Declaration);
  return absl::StrReplaceAll(kSplitKernel,
                             {{"${kernel}", name},
                              {"${members}", Join(parameters, "; ", declaration)},
                              {"${unpacked}", Join(unpacked)},
                              {"${parameters}", Join(parameters, ", ", declaration)},
                              {"${names}", Join(parameters, ", ", std::mem_fn(&KernelParameter::name))},
                              {"${NAME}", unit.MacroPrefix()},
                              {"${parts}", Cat(kernel.parts)}});
}

}  // namespace onnxcc
