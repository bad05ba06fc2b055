#include "emit/variants.h"

#include <absl/strings/str_split.h>

#include "emit/names.h"
#include "emit/runtime.h"

namespace onnxcc {
namespace {

// The compiler's support library asks the processor and the operating system once, when the program is
// loaded. Asking in every run would take microseconds in a virtual machine, and the source may keep no state.
constexpr std::string_view kCanChoose =
    "defined(__x86_64__) && defined(__SSE2__) && !defined(_MSC_VER) && !defined(__TINYC__) && \\\n"
    "    ((defined(__clang__) && __clang_major__ >= 8) || (defined(__GNUC__) && __GNUC__ >= 9))";

std::string MacroOf(const Target& variant) { return "WITH_" + Capitals(VariantName(variant)); }

std::string WithExtensions(std::string_view extensions, const std::string& code) {
  return Cat(
      "#if defined(__clang__)\n#pragma clang attribute push(__attribute__((target(\"", extensions,
      "\"))), apply_to = function)\n#else\n#pragma GCC push_options\n#pragma GCC target(\"", extensions,
      "\")\n#endif\n\n", code,
      "\n#if defined(__clang__)\n#pragma clang attribute pop\n#else\n#pragma GCC pop_options\n#endif\n");
}

}  // namespace

std::string VariantName(const Target& variant) {
  return std::string(variant.name.substr(variant.name.find('-') + 1));
}

std::string CallIfSupported(const Target& variant, const std::string& call) {
  return Cat(MacroOf(variant), "(", call, ")");
}

std::string DefineVariants(const Unit& unit, const std::string& code, const Strings& kernels) {
  const VariantRuntimes runtimes = RuntimesOfVariants(code, kernels, unit.target);
  std::string out;
  std::string condition(kCanChoose);
  for (size_t k = kernels.size(); k-- > 0;) {
    const Target& variant = unit.target.variants[k];
    const std::string off = Capitals(Cat(unit.prefix, "_NO_", VariantName(variant)));
    condition += Cat(" && !defined(", off, ")");
    if (kernels[k].empty()) continue;  // clang warns of a pragma that applies to no function.
    const Strings asked = absl::StrSplit(std::string(variant.extensions.asked), ',');
    const auto supports = [](const std::string& name) {
      return Cat("__builtin_cpu_supports(\"", name, "\")");
    };
    const std::string body = runtimes.definitions[k] + kernels[k];
    out += Cat("\n/* The kernels for ", variant.name, ". Define ", off, " to leave them out. */\n#if ",
               condition, "\n", IncludesOfVariant(body, variant), "#define ", MacroOf(variant), "(call) if (",
               Join(asked, " && ", supports), ") { call; } else\n",
               WithExtensions(variant.extensions.enabled, body), "#else\n#define ", MacroOf(variant),
               "(call)\n#endif\n");
  }
  return out + runtimes.ending;
}

}  // namespace onnxcc
