// A recursive-descent parser for RE2's syntax. Flags such as (?i) are applied while parsing, so the tree
// holds only plain sets of code points.
#include "ops/text/regex_syntax.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <map>
#include <optional>

#include "ops/text/unicode.h"
#include "support/error.h"

namespace onnxcc {
namespace {

using Set = Regex::Set;

constexpr int kMostRepeats = 1000;  // As in RE2.
constexpr int kMostDepth = 100;

Set Complement(Set set) {
  std::ranges::sort(set);
  Set rest;
  char32_t next = 0;
  for (const auto& [first, last] : set) {
    if (first > next) rest.emplace_back(next, first - 1);
    next = std::max<char32_t>(next, last + 1);
  }
  if (next <= kLastCodePoint) rest.emplace_back(next, kLastCodePoint);
  return rest;
}

Set WithAllCases(const Set& set) {
  const auto is_member = [&](char32_t point) {
    return std::ranges::any_of(
        set, [&](const auto& range) { return range.first <= point && point <= range.second; });
  };
  Set closed = set;
  for (const std::u32string& letters : CaseClasses()) {
    if (std::ranges::none_of(letters, is_member)) continue;
    for (const char32_t letter : letters) {
      if (!is_member(letter)) closed.emplace_back(letter, letter);
    }
  }
  return closed;
}

Set NamedSet(const std::u32string& name) {
  // Each pair of characters is a range.
  static const std::map<std::u32string, std::string> kSets = {{U"alnum", "09AZaz"},
                                                              {U"alpha", "AZaz"},
                                                              {U"ascii", "\1\177"},
                                                              {U"blank", "\t\t  "},
                                                              {U"cntrl", "\1\37\177\177"},
                                                              {U"digit", "09"},
                                                              {U"graph", "!~"},
                                                              {U"lower", "az"},
                                                              {U"print", " ~"},
                                                              {U"punct", "!/:@[`{~"},
                                                              {U"space", "\t\r  "},
                                                              {U"upper", "AZ"},
                                                              {U"word", "09AZ__az"},
                                                              {U"xdigit", "09AFaf"},
                                                              {U"d", "09"},
                                                              {U"s", "\t\n\f\r  "},
                                                              {U"w", "09AZ__az"}};
  const auto found = kSets.find(name);
  if (found == kSets.end()) Invalid("the pattern names an unknown class of characters");
  Set set;
  for (size_t k = 0; k < found->second.size(); k += 2)
    set.emplace_back(found->second[k], found->second[k + 1]);
  return set;
}

class Parser {
 public:
  explicit Parser(const std::string& pattern) : text_(DecodeUtf8(pattern)) {}

  Regex Whole() {
    Regex regex = Choice(0);
    if (!AtEnd()) Invalid("the pattern has an unmatched ')'");
    return regex;
  }

 private:
  struct Flags {
    bool ignores_case = false;
    bool dot_takes_newline = false;
    bool is_multiline = false;
  };

  bool AtEnd() const { return at_ == text_.size(); }
  bool Sees(std::u32string_view word) const { return text_.compare(at_, word.size(), word) == 0; }
  bool Eat(std::u32string_view word) {
    if (!Sees(word)) return false;
    at_ += word.size();
    return true;
  }
  char32_t Next() {
    if (AtEnd()) Invalid("the pattern ends too early");
    return text_[at_++];
  }
  std::u32string Until(std::u32string_view end) {
    std::u32string word;
    while (!Eat(end)) word.push_back(Next());
    return word;
  }

  std::optional<int> Number(int base, int most_digits) {
    std::optional<int> value;
    for (; most_digits > 0 && !AtEnd(); --most_digits, ++at_) {
      const size_t digit = std::u32string_view(U"0123456789abcdef").find(ToLower(text_[at_]));
      if (digit >= base) break;
      value = value.value_or(0) * base + digit;
    }
    return value;
  }

  Regex Choice(int depth) {
    if (depth > kMostDepth) Unsupported("the pattern nests more than ", kMostDepth, " deep");
    Regex choice{Regex::kChoice};
    do {
      std::vector<Regex>& parts = choice.parts.emplace_back().parts;
      while (!AtEnd() && !Sees(U"|") && !Sees(U")")) {
        const size_t before = parts.size();
        if (Eat(U"\\Q")) {
          while (!AtEnd() && !Eat(U"\\E")) parts.push_back(Literal(Next()));
        } else {
          parts.push_back(Atom(depth));
        }
        // An empty quotation lets one repeat follow another.
        if (parts.size() == before && ++empty_quotations_ > kMostDepth)
          Unsupported("the pattern has too many empty quotations");
        if (!parts.empty()) parts.back() = Repeated(std::move(parts.back()));
      }
    } while (Eat(U"|"));
    return choice;
  }

  struct Repeats {
    int least;
    std::optional<int> most;
  };

  std::optional<Repeats> Counts() {
    if (Eat(U"*")) return Repeats{0, std::nullopt};
    if (Eat(U"+")) return Repeats{1, std::nullopt};
    if (Eat(U"?")) return Repeats{0, 1};
    const size_t start = at_;
    if (const std::optional<int> least = Eat(U"{") ? Number(10, 8) : std::nullopt) {
      const std::optional<int> most = Eat(U",") ? Number(10, 8) : least;
      if (Eat(U"}")) return Repeats{*least, most};
    }
    at_ = start;  // Any other brace stands for itself.
    return std::nullopt;
  }

  Regex Repeated(Regex atom) {
    const auto counts = Counts();
    if (!counts) return atom;
    const auto [least, most] = *counts;
    if (const int greatest = most.value_or(least); greatest > kMostRepeats || greatest < least) {
      Invalid("the pattern has a bad count of repeats");
    }
    Eat(U"?");  // Whether it is greedy does not change what matches.
    Regex repeat{.kind = Regex::kRepeat, .least = least, .most = most};
    repeat.parts.push_back(std::move(atom));
    return repeat;
  }

  Set Folded(const Set& set) const { return flags_.ignores_case ? WithAllCases(set) : set; }
  Regex Literal(char32_t point) const { return {.kind = Regex::kSet, .set = Folded({{point, point}})}; }

  Regex Atom(int depth) {
    if (Counts()) Invalid("the pattern repeats nothing");
    if (Eat(U"(")) return Group(depth);
    if (Eat(U"[")) return {.kind = Regex::kSet, .set = Bracket()};
    if (Eat(U"."))
      return {.kind = Regex::kSet, .set = Complement(flags_.dot_takes_newline ? Set{} : Set{{'\n', '\n'}})};
    if (Eat(U"^")) return {flags_.is_multiline ? Regex::kLineStart : Regex::kTextStart};
    if (Eat(U"$")) return {flags_.is_multiline ? Regex::kLineEnd : Regex::kTextEnd};
    if (Eat(U"\\A")) return {Regex::kTextStart};
    if (Eat(U"\\z")) return {Regex::kTextEnd};
    if (Eat(U"\\b")) return {Regex::kWordEdge};
    if (Eat(U"\\B")) return {Regex::kNoWordEdge};
    if (std::optional<Set> set = PerlSet()) return {.kind = Regex::kSet, .set = *std::move(set)};
    return Literal(Character());
  }

  Regex Group(int depth) {
    const Flags outer = flags_;
    if (Sees(U"?<=") || Sees(U"?<!")) Invalid("RE2 patterns cannot look behind");
    if (Eat(U"?P<") || Eat(U"?<")) {
      Until(U">");
    } else if (Eat(U"?")) {
      for (bool sets = true; !Eat(U":");) {
        if (Eat(U")")) return {};  // The flags hold to the end of the enclosing group.
        sets = sets && !Eat(U"-");
        const char32_t flag = Next();
        if (std::u32string_view(U"imsU").find(flag) == std::string::npos)
          Invalid("the pattern has a bad '(?'");
        if (flag == 'i') flags_.ignores_case = sets;
        if (flag == 'm') flags_.is_multiline = sets;
        if (flag == 's') flags_.dot_takes_newline = sets;
      }
    }
    Regex inside = Choice(depth + 1);
    if (!Eat(U")")) Invalid("the pattern has an unmatched '('");
    flags_ = outer;
    return inside;
  }

  std::optional<Set> PerlSet() {
    for (const char32_t letter : {U'd', U's', U'w'}) {
      if (Eat(std::u32string{'\\', letter})) return Folded(NamedSet({letter}));
      if (Eat(std::u32string{'\\', ToUpper(letter)})) return Complement(Folded(NamedSet({letter})));
    }
    if (Sees(U"\\p") || Sees(U"\\P") || Sees(U"\\C"))
      Unsupported("\\p, \\P and \\C are not supported in a pattern");
    return std::nullopt;
  }

  Set BracketItem() {
    if (Eat(U"[:^")) return Complement(Folded(NamedSet(Until(U":]"))));
    if (Eat(U"[:")) return Folded(NamedSet(Until(U":]")));
    if (std::optional<Set> set = PerlSet()) return *std::move(set);
    const char32_t first = Character();
    const char32_t last = !Sees(U"-]") && Eat(U"-") ? Character() : first;
    if (last < first) Invalid("the pattern has a range that runs backwards");
    return Folded({{first, last}});
  }

  Set Bracket() {
    const bool is_negated = Eat(U"^");
    Set set;
    do {
      std::ranges::copy(BracketItem(), std::back_inserter(set));
    } while (!Eat(U"]"));
    return is_negated ? Complement(set) : set;
  }

  char32_t Character() {
    if (!Eat(U"\\")) return Next();
    if (const std::optional<int> octal = Number(8, 3)) {
      if (text_[at_ - 2] == '\\' && *octal != 0) Invalid("RE2 patterns have no back references");
      return *octal;
    }
    if (Eat(U"x")) {
      const bool is_braced = Eat(U"{");
      const std::optional<int> point = Number(16, is_braced ? 6 : 2);
      if (!point || *point > kLastCodePoint || (is_braced && !Eat(U"}")))
        Invalid("the pattern has a bad \\x");
      return *point;
    }
    const char32_t escaped = Next();
    if (const size_t k = std::u32string_view(U"afnrtv").find(escaped); k != std::string::npos)
      return "\a\f\n\r\t\v"[k];
    if (escaped > 0x7F || absl::ascii_isalnum(escaped)) {
      Invalid("the pattern has the unknown escape \\", EncodeUtf8(escaped));
    }
    return escaped;
  }

  std::u32string text_;
  size_t at_ = 0;
  int empty_quotations_ = 0;
  Flags flags_;
};

}  // namespace

Regex ParseRegex(const std::string& pattern) { return Parser(pattern).Whole(); }

}  // namespace onnxcc
