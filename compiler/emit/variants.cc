#include "emit/variants.h"

#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include "emit/names.h"
#include "emit/runtime.h"

namespace onnxcc {
namespace {

// The compiler's support library asks the processor and the operating system once, when the program is
// loaded. Asking in every run would take microseconds in a virtual machine, and the source may keep no state.
constexpr std::string_view kCanAskProcessor =
    "defined(__x86_64__) && defined(__SSE2__) && !defined(_MSC_VER) && !defined(__TINYC__) && \\\n"
    "    ((defined(__clang__) && __clang_major__ >= 8) || (defined(__GNUC__) && __GNUC__ >= 9))";

constexpr const char* kVariantSection = R"c(
/* The kernels for ${target}. Define ${opt_out} to leave them out. */
#if ${condition}
${includes}#define ${dispatch}(call) if (${is_supported}) { call; } else
#if defined(__clang__)
#pragma clang attribute push(__attribute__((target("${extensions}"))), apply_to = function)
#else
#pragma GCC push_options
#pragma GCC target("${extensions}")
#endif

${code}
#if defined(__clang__)
#pragma clang attribute pop
#else
#pragma GCC pop_options
#endif
#else
#define ${dispatch}(call)
#endif
)c";

std::string DispatchMacro(const Target& variant) { return "WITH_" + Capitals(VariantName(variant)); }

// The C condition that the processor has the variant's extensions.
std::string IsSupportedAtRunTime(const Target& variant) {
  const Strings features = absl::StrSplit(std::string(variant.extensions.asked), ',');
  return Join(features, " && ",
              [](const std::string& name) { return Cat("__builtin_cpu_supports(\"", name, "\")"); });
}

}  // namespace

std::string VariantName(const Target& variant) {
  return std::string(variant.name.substr(variant.name.find('-') + 1));
}

std::string CallIfSupported(const Target& variant, const std::string& call) {
  return Cat(DispatchMacro(variant), "(", call, ")");
}

std::string DefineVariants(const Unit& unit, const std::string& code, const Strings& kernels) {
  const VariantRuntimes runtimes = RuntimesOfVariants(code, kernels, unit.target);
  std::string out;
  // A faster variant builds on the runtime of the slower ones, so opting out of one also drops those above
  // it.
  std::string condition(kCanAskProcessor);
  for (size_t k = kernels.size(); k-- > 0;) {
    const Target& variant = unit.target.variants[k];
    const std::string opt_out = Capitals(Cat(unit.prefix, "_NO_", VariantName(variant)));
    condition += Cat(" && !defined(", opt_out, ")");
    if (kernels[k].empty()) continue;  // clang warns of a pragma that applies to no function.
    const std::string body = runtimes.definitions[k] + kernels[k];
    out += absl::StrReplaceAll(kVariantSection, {{"${target}", std::string(variant.name)},
                                                 {"${opt_out}", opt_out},
                                                 {"${condition}", condition},
                                                 {"${includes}", IncludesOfVariant(body, variant)},
                                                 {"${dispatch}", DispatchMacro(variant)},
                                                 {"${is_supported}", IsSupportedAtRunTime(variant)},
                                                 {"${extensions}", std::string(variant.extensions.enabled)},
                                                 {"${code}", body}});
  }
  return out + runtimes.ending;
}

}  // namespace onnxcc
