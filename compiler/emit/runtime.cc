// A linker for C text. The entries of the runtime's table that the code names are the roots. Each is looked
// up in the target's headers, most specific first, and pasted after the definitions that it uses itself. That
// is done once for the instruction set and once for plain C, and what differs goes behind the feature test.
//
// A header is a list of paragraphs between blank lines. The first holds its #include lines, and each of the
// others is one definition. So code that calls f32x8_abs on AVX2 gets, among others, the paragraphs of the
// type f32x8, of i32x8_and, and then of f32xN_abs with 8 for N.
#include "emit/runtime.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <map>
#include <set>

#include "support/error.h"
#include "support/runtime_files.h"
#include "support/text.h"
#include "target/runtime_table.h"

namespace onnxcc {
namespace {

constexpr const char* kAlternatives = R"(#if ${feature_test}
${includes}
${tuned}

#else /* The same ${fallback}. */

${lesser}

#endif)";

bool IsWordCharacter(char c) { return absl::ascii_isalnum(c) || c == '_'; }

// The distinct words outside comments, in order. The members of structs are left out.
Strings WordsOf(std::string_view code) {
  Strings words;
  std::set<std::string_view> seen;
  for (size_t at = 0; at < code.size();) {
    size_t end = at;
    while (end < code.size() && IsWordCharacter(code[end])) ++end;
    const bool member = code.substr(0, at).ends_with('.') || code.substr(0, at).ends_with("->");
    if (end > at && !member && seen.insert(code.substr(at, end - at)).second)
      words.emplace_back(code.substr(at, end - at));
    at = code.substr(at, 2) == "/*" ? code.find("*/", at) + 2 : std::max(end, at + 1);
  }
  return words;
}

// `text` with a number in the place of the word N, and of the N in names such as f32xN_add.
std::string WithLanes(const std::string& text, const std::string& lanes) {
  const auto is_word = [&](size_t k) { return k < text.size() && IsWordCharacter(text[k]); };
  std::string out;
  for (size_t at = 0; at < text.size(); ++at) {
    const bool ends_vector_type = at > 0 && text[at - 1] == 'x';
    const bool stands_alone = at > 0 && !is_word(at - 1) && !is_word(at + 1);
    const bool is_lanes = text[at] == 'N' && (ends_vector_type || stands_alone);
    out += is_lanes ? lanes : text.substr(at, 1);
  }
  return out;
}

// The names that a paragraph defines: a macro, the constants of an enum, a type or a function.
Strings DefinedNames(std::string_view paragraph) {
  if (paragraph.starts_with("/*")) paragraph.remove_prefix(paragraph.find("*/") + 3);
  if (const size_t at = paragraph.find("#define "); at != std::string_view::npos)
    return {WordsOf(paragraph.substr(at))[1]};
  if (paragraph.starts_with("enum")) {
    Strings names = WordsOf(paragraph);
    std::erase_if(names, [](const std::string& name) { return !absl::ascii_isupper(name[0]); });
    return names;
  }
  const bool is_type = paragraph.find("typedef") != std::string_view::npos;
  const std::string_view head = paragraph.substr(0, is_type ? paragraph.rfind(';') : paragraph.find('('));
  return {std::string(head.substr(head.find_last_of(" *") + 1))};
}

// Whether <math.h> declares the word. A target whose C library lacks it defines it in its own header.
bool IsFromMathLibrary(const std::string& word) {
  const RuntimeEntry* entry = FindInRuntime(word);
  return entry && entry->kind == RuntimeEntry::kMathLibrary;
}

// Definitions by name, from several headers of which the first to define a name wins.
class RuntimeLibrary {
 public:
  explicit RuntimeLibrary(std::vector<std::string_view> headers) {
    headers.insert(headers.end(), {"portable.h", "vector.h", "functions.h", "wide.h", "transpose.h", "sort.h",
                                   "scalar.h", "minifloat.h", "float_bits.h"});
    for (std::string_view header : headers) {
      const Strings paragraphs = absl::StrSplit(std::string(RuntimeFile(header)), "\n\n");
      for (size_t k = 1; k < paragraphs.size(); ++k) {
        const std::string text(absl::StripTrailingAsciiWhitespace(paragraphs[k]));
        for (const std::string& name : DefinedNames(text))
          definitions_.emplace(name, Definition{text, header});
      }
    }
  }

  // The definitions of `roots`, each after those that it needs itself.
  Strings Link(const Strings& roots) && {
    for (const std::string& root : roots) {
      ONNXCC_CHECK(IsFromMathLibrary(root) || !Find(root).empty(), "no header of the runtime defines ", root);
      Add(root);
    }
    return std::move(order_);
  }

 private:
  struct Definition {
    std::string text;
    std::string_view header;
  };

  // WordsOf that no header defines are C's own, or a definition's variables.
  void Add(const std::string& word) {
    if (!visited_.insert(word).second) return;
    const std::string text = Find(word);
    if (text.empty() || !included_.insert(text).second) return;
    for (const std::string& used : WordsOf(text)) Add(used);
    order_.push_back(text);
  }

  // f32x8_add is defined by that name, or by f32xN_add with 8 for N.
  std::string Find(const std::string& name) const {
    if (definitions_.contains(name)) return definitions_.lower_bound(name)->second.text;
    const std::optional<LanePattern> vector = LanePatternOf(name);
    if (!vector) return "";
    const auto& [pattern, lanes] = *vector;
    // A portable function cannot take an instruction set's own vectors.
    const bool native = definitions_.contains("f32x" + lanes);
    const auto [first, last] = definitions_.equal_range(pattern);
    const auto found = std::find_if(
        first, last, [&](const auto& entry) { return !native || entry.second.header != "portable.h"; });
    if (found == last) return "";
    return WithLanes(found->second.text, lanes);
  }

  std::multimap<std::string, Definition> definitions_;
  std::set<std::string> visited_;
  std::set<std::string> included_;
  Strings order_;
};

// The #include lines in the first paragraphs of the headers that `level` has and `next` lacks.
std::string Includes(const Subset& level, const Subset& next) {
  std::string includes;
  for (std::string_view header : level.headers) {
    if (std::ranges::count(next.headers, header)) continue;
    const std::string_view text = RuntimeFile(header).substr(0, RuntimeFile(header).find("\n\n") + 1);
    includes += text.substr(std::min(text.find("#include"), text.size()));
  }
  return includes;
}

std::string IncludeMath(std::string_view code, std::string_view runtime) {
  const bool needed = std::ranges::any_of(WordsOf(code), IsFromMathLibrary) ||
                      std::ranges::any_of(WordsOf(runtime), IsFromMathLibrary);
  return needed ? "#include <math.h>\n" : "";
}

Strings RootsOf(std::string_view code) {
  // The paragraph of FINITE_MATH holds pragmas that must precede all arithmetic, so it is always the first.
  Strings roots = {"FINITE_MATH"};
  std::ranges::copy_if(WordsOf(code), std::back_inserter(roots),
                       [](const std::string& word) { return FindInRuntime(word) != nullptr; });
  return roots;
}

// Paragraphs that amount to `tuned` where the feature test of `level` holds, and to `lesser` elsewhere.
Strings Alternatives(Strings tuned, Strings lesser, const Subset& level, const Subset& next) {
  // What both sides have goes first, unless it builds on something that differs.
  Strings shared;
  std::set<std::string> differing;
  for (const std::string& text : tuned) {
    const auto differs = [&](const std::string& word) { return differing.contains(word); };
    if (std::ranges::count(lesser, text) && std::ranges::none_of(WordsOf(text), differs)) {
      shared.push_back(text);
    } else {
      for (const std::string& name : DefinedNames(text)) differing.insert(name);
    }
  }
  for (Strings* side : {&tuned, &lesser})
    std::erase_if(*side, [&](const std::string& text) { return std::ranges::count(shared, text); });
  if (tuned.empty()) return shared;
  const char* fallback =
      next.headers.empty() ? "for any C compiler" : "with fewer instructions to choose from";
  shared.push_back(absl::StrReplaceAll(kAlternatives, {{"${feature_test}", std::string(level.feature_test)},
                                                       {"${includes}", Includes(level, next)},
                                                       {"${tuned}", Join(tuned, "\n\n")},
                                                       {"${fallback}", fallback},
                                                       {"${lesser}", Join(lesser, "\n\n")}}));
  return shared;
}

}  // namespace

std::string RuntimeFor(std::string_view code, const Target& target) {
  // From the whole instruction set down to plain C. The #if of each level nests inside that of the next.
  std::vector<Subset> levels = {{.headers = target.headers, .feature_test = target.feature_test}};
  levels.insert(levels.end(), target.subsets.begin(), target.subsets.end());
  levels.emplace_back();
  const Strings roots = RootsOf(code);
  Strings paragraphs = RuntimeLibrary(target.headers).Link(roots);
  for (size_t k = 1; k < levels.size(); ++k)
    paragraphs = Alternatives(std::move(paragraphs), RuntimeLibrary(levels[k].headers).Link(roots),
                              levels[k - 1], levels[k]);

  const std::string out = Cat(Join(paragraphs, "\n\n"), "\n");
  return Cat(IncludeMath(code, out), "#include <stddef.h>\n#include <string.h>\n\n", out);
}

VariantRuntimes RuntimesOfVariants(std::string_view code, const Strings& variant_code, const Target& target) {
  Strings defined = RuntimeLibrary(target.headers).Link(RootsOf(code));
  VariantRuntimes runtimes{Strings(variant_code.size())};
  for (size_t k = variant_code.size(); k-- > 0;) {
    std::set<std::string> taken;
    for (const std::string& text : defined) taken.insert(DefinedNames(text)[0]);
    for (const std::string& text :
         RuntimeLibrary(target.variants[k].headers).Link(RootsOf(variant_code[k]))) {
      if (std::ranges::count(defined, text) > 0) continue;
      defined.push_back(text);
      // Scalar functions have the same name in every instruction set, so a macro renames this variant's.
      if (const std::string name = DefinedNames(text)[0]; taken.contains(name)) {
        runtimes.definitions[k] += Cat("#define ", name, " ", name, "_", k, "\n");
        runtimes.ending += Cat("#undef ", name, "\n");
      }
      runtimes.definitions[k] += text + "\n\n";
    }
  }
  return runtimes;
}

std::string IncludesOfVariant(std::string_view code, const Target& variant) {
  return IncludeMath(code, "") + Includes({.headers = variant.headers}, {});
}

}  // namespace onnxcc
