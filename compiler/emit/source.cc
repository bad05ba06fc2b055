// NAME.c. From top to bottom it holds the runtime functions that it uses, the weights, the kernels of the
// faster variants, the other kernels, NAME_run and the self-test. The code is written first, since it decides
// what the runtime must define.
#include <absl/strings/substitute.h>

#include <algorithm>

#include "emit/emit.h"
#include "emit/entry_point.h"
#include "emit/kernels.h"
#include "emit/outside.h"
#include "emit/replaceable.h"
#include "emit/runtime.h"
#include "emit/stamp.h"
#include "emit/state.h"
#include "emit/threads.h"
#include "emit/variants.h"
#include "emit/weights.h"
#include "emit/weights_check.h"
#include "support/text.h"

namespace onnxcc {
namespace {

constexpr std::string_view kComparisonPragma = R"(
/* A model may ask what can never hold, and gcc misjudges comparisons with a narrow complement. */
#if defined(__clang__)
#pragma clang diagnostic ignored "-Wtautological-compare"
#elif defined(__GNUC__) && __GNUC__ >= 6
#pragma GCC diagnostic ignored "-Wtautological-compare"
#pragma GCC diagnostic ignored "-Wsign-compare"
#endif
)";

constexpr std::string_view kDoublesOnly = R"(
#if defined(__SIZEOF_DOUBLE__) && __SIZEOF_DOUBLE__ < 8
#error "This model computes with doubles of 64 bits, and those of this compiler have 32."
#endif
)";

constexpr std::string_view kStringPragmas = R"(
/* Large weights are strings that fill their arrays exactly. */
#if defined(__has_warning)
#if __has_warning("-Wunterminated-string-initialization")
#pragma clang diagnostic ignored "-Wunterminated-string-initialization"
#endif
#elif defined(__GNUC__) && __GNUC__ >= 15
#pragma GCC diagnostic ignored "-Wunterminated-string-initialization"
#endif
)";

constexpr const char* kKernelHooks = R"(
/* Define these to time each kernel, or to feed a watchdog. */
#ifndef $0_KERNEL_BEGIN
#define $0_KERNEL_BEGIN(step) ((void)0)
#endif
#ifndef $0_KERNEL_END
#define $0_KERNEL_END(step) ((void)0)
#endif
)";

constexpr const char* kWeightsSection = R"(
/* Define this to place the weights, as in __attribute__((section(".model"))). */
#ifndef $0
#define $0
#endif
)";

struct Definitions {
  std::string initial_values;  // Of the state and of the replaceable weights.
  LazyText weights;
  std::string test_data;
  std::string code;
  Strings variant_code;  // The kernels of each variant but the last. Those of the last are in `code`.

  bool HasData() const { return !initial_values.empty() || !weights.empty() || !test_data.empty(); }
};

Definitions DefineAll(const Unit& unit, const Stamp& stamp) {
  Definitions all;
  if (!unit.target.variants.empty()) all.variant_code.resize(unit.target.variants.size() - 1);
  all.code = DefineWeightsCheck(unit);
  DefineState(unit, all.initial_values, all.code);
  DefineInitialWeights(unit, all.initial_values, all.code);
  for (const Program* program : {unit.preparation, &unit.program}) {
    if (!program) continue;
    DefineKernels(unit, *program, all.code, all.variant_code);
    all.code += DefineEntryPoint(unit, *program, all.weights);
  }
  all.code += stamp.DefineRenamedRun();
  DefineSelfTest(unit, all.test_data, all.code);
  return all;
}

// Whether a tensor that the source defines is right on a little-endian machine only.
bool AssumesByteOrder(const Unit& unit) {
  bool assumes = false;
  const auto check = [&](const Tensor& tensor) { assumes |= DependsOnByteOrder(tensor, unit.target); };
  for (const Program* program : {&unit.program, unit.preparation}) {
    if (!program || unit.weights_file) continue;
    for (const Buffer& buffer : program->buffers) check(buffer.contents);
  }
  for (const Feedback& state : unit.model.states) check(state.initial.value_or(Tensor()));
  for (const Replaceable& weight : unit.model.replaceable) check(weight.initial);
  for (const SelfTest& test : unit.self_tests) {
    std::ranges::for_each(test.inputs, check);
    std::ranges::for_each(test.outputs, check, &SelfTest::Expectation::values);
  }
  return assumes;
}

// Everything above the first definition of the model's own.
std::string Preamble(const Unit& unit, const Stamp& stamp, const Definitions& definitions) {
  const Target& target = unit.target;
  std::string out =
      stamp.Opening(Cat("Build it with -O2", target.c_flags.empty() ? "" : " ", target.c_flags, "."));
  out += absl::Substitute("#include \"$0.h\"\n$1\n", unit.file_name, stamp.CheckHeader());
  out += IncludeOutsideHeaders(unit);
  // The weights are not text yet, so the one macro of the runtime that they use is named here.
  const std::string placement = target.separate_flash ? " IN_FLASH" : " ALIGNED";
  out += RuntimeFor(definitions.code + (definitions.HasData() ? placement : ""), target);
  out += kComparisonPragma;
  if (unit.uses_doubles) out += kDoublesOnly;
  out += absl::Substitute(kKernelHooks, unit.MacroPrefix());
  if (!definitions.HasData()) return out;
  if (AssumesByteOrder(unit))
    out += LittleEndianOnly("These weights are little-endian. Compile the model with --target generic.");
  out += kStringPragmas;
  return out + absl::Substitute(kWeightsSection, WeightsSectionMacro(unit));
}

}  // namespace

LazyText EmitSource(const Unit& unit) {
  const Stamp stamp(unit);
  Definitions definitions = DefineAll(unit, stamp);
  LazyText source;
  source.Append(Preamble(unit, stamp, definitions));
  source.Append(std::move(definitions.initial_values));
  source.Append(definitions.weights);
  source.Append(std::move(definitions.test_data));
  source.Append(DefineParallelFor(unit));
  source.Append(DefineVariants(unit, definitions.code, definitions.variant_code));
  source.Append(std::move(definitions.code));
  return source;
}

}  // namespace onnxcc
