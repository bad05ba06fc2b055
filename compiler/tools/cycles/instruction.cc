#include "tools/cycles/instruction.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <array>
#include <regex>
#include <string>

#include "ir/shape.h"
#include "support/error.h"
#include "support/text.h"

namespace onnxcc::thumb {
namespace {

using enum Kind;

constexpr std::string_view kConditions = "eq|ne|cs|hs|cc|lo|mi|pl|vs|vc|hi|ls|ge|lt|gt|le";

// `name` is a mnemonic without its qualifiers. The first pattern that matches counts.
Kind KindOf(const std::string& name) {
  static const std::vector<std::pair<std::regex, Kind>> patterns = [] {
    const std::pair<std::string, Kind> table[] = {
        {"mov[sw]?", kMove},
        {"movt", kMoveTop},
        {"add[sw]?|adr", kAdd},
        {"sub[sw]?", kSubtract},
        {"lsls?", kShiftLeft},
        {"cmp|cmn|tst|teq|nop", kCompare},
        {"muls?", kMultiply},
        {"mla", kMultiplyAdd},
        {"mls", kMultiplySubtract},
        {"[su]mull", kLongMultiply},
        {"[su]mlal.*|smlsld.*|umaal", kLongMultiplyAdd},
        {"[su]div", kDivide},
        {"it[te]*", kIfThen},
        {Cat("b(", kConditions, ")?|bx|blx|cbn?z"), kBranch},
        {"bl", kCall},
        {"tb[bh]", kTableBranch},
        {"ldrd", kLoadPair},
        {"strd", kStorePair},
        {"v?(ldm.*|pop)", kLoadMultiple},
        {"v?(stm.*|push)", kStoreMultiple},
        {"ldr.*", kLoad},
        {"str.*", kStore},
        {"vldr", kFloatLoad},
        {"vstr", kFloatStore},
        {"vcmpe?", kFloatCompare},
        {"v(fn?m[as]|n?ml[as])", kFloatMultiplyAdd},
        {"vdiv|vsqrt", kFloatDivide},
        {"v(add|sub|n?mul|cvt.*)", kFloatArithmetic},
        {"v.*", kFloatMove},
    };
    std::vector<std::pair<std::regex, Kind>> compiled;
    for (const auto& [pattern, kind] : table) compiled.emplace_back(pattern, kind);
    return compiled;
  }();
  const auto found =
      std::ranges::find_if(patterns, [&](const auto& entry) { return std::regex_match(name, entry.first); });
  return found == patterns.end() ? kOther : found->second;
}

// The registers that a word of the operands names: none, one, or the halves of a double.
std::vector<int> RegistersNamed(const std::string& word) {
  constexpr std::array<std::string_view, 7> kNamesFromR9 = {"sb", "sl", "fp", "ip", "sp", "lr", "pc"};
  if (const auto* name = std::ranges::find(kNamesFromR9, word); name != kNamesFromR9.end())
    return {9 + static_cast<int>(name - kNamesFromR9.begin())};
  if (word.size() < 2 || !absl::ascii_isdigit(word[1])) return {};
  const int number = std::stoi(word.substr(1));
  if (word[0] == 'd') return {kCoreRegisters + 2 * number, kCoreRegisters + 2 * number + 1};
  if (word[0] == 's') return {kCoreRegisters + number};
  return word[0] == 'r' ? std::vector{number} : std::vector<int>{};
}

RegisterSet SetOf(const std::vector<int>& registers) {
  RegisterSet set = 0;
  for (const int number : registers) set |= RegisterSet{1} << number;
  return set;
}

void ParseOperands(const std::string& text, Instruction& instruction) {
  bool in_address = false;
  bool shifted = false;
  for (const std::string& word :
       Strings(absl::StrSplit(text, absl::ByAnyChar(" ,{}]!"), absl::SkipEmpty()))) {
    in_address |= word[0] == '[';
    const std::vector<int> named = RegistersNamed(word.substr(word[0] == '[' ? 1 : 0));
    if (!named.empty() && in_address) {
      (instruction.base ? instruction.index : instruction.base) = named[0];
    } else if (!named.empty()) {
      instruction.registers.insert(instruction.registers.end(), named.begin(), named.end());
    } else if (word[0] != '#') {
      shifted = true;
      if (word != "lsl") instruction.shift.reset();
    } else if (const auto number = static_cast<uint32_t>(std::stoll(word.substr(1), nullptr, 0)); !shifted) {
      instruction.immediate = number;
    } else if (instruction.shift) {
      instruction.shift = static_cast<int>(number);
    }
  }
  if (text.find("], #") != std::string::npos) instruction.writeback = Writeback::kAfter;
  if (text.find("]!") != std::string::npos) instruction.writeback = Writeback::kBefore;
}

// The base of `ldm r0!, {...}` stands first, and that of a push or a pop is not written at all.
void TakeBaseOfMultiple(const std::string& name, const std::string& operands, Instruction& instruction) {
  const bool on_stack = name.ends_with("push") || name.ends_with("pop");
  instruction.base = on_stack ? kStackPointer : instruction.registers.front();
  if (!on_stack) instruction.registers.erase(instruction.registers.begin());
  instruction.descends = name.ends_with("push") || name.ends_with("db");
  if (on_stack || operands.find('!') != std::string::npos) instruction.writeback = Writeback::kAfter;
}

// How many of the registers, from the first on, receive a result.
int64_t ResultCount(const Instruction& instruction) {
  const std::vector<int>& registers = instruction.registers;
  if (instruction.Loads()) return std::ssize(registers);
  if (instruction.base || registers.empty()) return 0;
  if (instruction.kind == kCompare || instruction.kind == kFloatCompare || instruction.kind == kBranch)
    return 0;
  const bool from_double = instruction.kind == kFloatMove && registers.size() > 2;
  return instruction.kind == kLongMultiply || instruction.kind == kLongMultiplyAdd || from_double ? 2 : 1;
}

}  // namespace

bool Instruction::Loads() const {
  return kind == kLoad || kind == kLoadPair || kind == kLoadMultiple || kind == kFloatLoad;
}

RegisterSet Instruction::AddressRegisters() const {
  return (base ? SetOf({*base}) : 0) | (index ? SetOf({*index}) : 0);
}

Instruction Parser::Parse(std::string_view line) {
  static const std::regex form(R"(0x([0-9a-f]+):  [0-9a-f]{4}( [0-9a-f]{4})? +([^ .]+)\S* *(.*))");
  static const std::regex condition(Cat("(", kConditions, ")$"));
  const std::string text(line);
  std::smatch parts;
  if (!std::regex_match(text, parts, form)) Fail(Fault::kTool, "cannot understand QEMU's listing:\n  ", line);
  Instruction instruction{.address = static_cast<uint32_t>(std::stoul(parts[1], nullptr, 16)),
                          .bytes = parts[2].matched ? 4 : 2,
                          .conditional = conditional_ > 0};
  const std::string name =
      instruction.conditional ? std::regex_replace(parts.str(3), condition, "") : parts[3];
  const auto [known, is_new] = kinds_.try_emplace(name);
  if (is_new) known->second = KindOf(name);
  const Kind kind = instruction.kind = known->second;
  conditional_ = kind == kIfThen ? static_cast<int>(name.size()) - 1 : std::max(conditional_ - 1, 0);

  ParseOperands(parts[4], instruction);
  if (name == "adr") instruction.registers.push_back(kProgramCounter);
  if (kind == kLoadMultiple || kind == kStoreMultiple) TakeBaseOfMultiple(name, parts[4], instruction);
  if (kind == kLoad || kind == kStore) {
    if (name.ends_with('b')) instruction.width = 1;
    if (name.ends_with('h')) instruction.width = 2;
    instruction.sign_extends = name.starts_with("ldrs");
  }
  const int64_t results = ResultCount(instruction);
  instruction.written = SetOf(Part(instruction.registers, 0, results));
  instruction.read = SetOf(Part(instruction.registers, kind == kFloatMultiplyAdd ? 0 : results));
  if (instruction.writeback != Writeback::kNever) instruction.written |= SetOf({instruction.base.value()});
  return instruction;
}

}  // namespace onnxcc::thumb
