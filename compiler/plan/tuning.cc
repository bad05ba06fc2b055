#include "plan/tuning.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <array>

#include "analysis/fixed.h"
#include "analysis/formula.h"
#include "ir/polynomial.h"
#include "support/error.h"

namespace onnxcc {
namespace {

constexpr std::string_view kMagic = "onnxcc-tuning";
constexpr std::string_view kVersion = "1";
constexpr std::string_view kEnd = "end";  // Shows that the file is whole.
constexpr size_t kMostLinesShown = 8;

Strings WordsOf(const std::string& text) {
  return absl::StrSplit(text, absl::ByAnyChar(" \t\r"), absl::SkipEmpty());
}

TuningEntry ParseEntry(const std::string& text, int line) {
  const Strings columns = absl::StrSplit(text, '|');
  const auto printable = [](char c) { return absl::ascii_isprint(c) || c == '\t' || c == '\r'; };
  if (columns.size() != 3 || WordsOf(columns[0]).size() != 1 || WordsOf(columns[1]).empty() ||
      WordsOf(columns[2]).empty() || !std::ranges::all_of(text, printable)) {
    Invalid("line ", line, " is not of the form TARGET | KERNEL | SCHEDULE");
  }
  TuningEntry entry{WordsOf(columns[0])[0], Join(WordsOf(columns[1]), " "), {}, line};
  for (const std::string& word : WordsOf(columns[2])) {
    const Strings sides = absl::StrSplit(word, '=');
    if (sides.size() != 2 || sides[0].empty() || sides[1].empty() ||
        !entry.schedule.emplace(sides[0], sides[1]).second)
      Invalid("line ", line, " has '", word, "' where a new KEY=VALUE should be");
  }
  return entry;
}

std::string SizesText(const Shape& shape) {
  return Join(shape, ",", [](const Expr& size) { return Cat(size.AsInt() ? "" : "<=", size.range().max); });
}

// Fixed operands are repacked, so of them it only matters which axes they follow.
std::string OperandText(const Expr& load, const Indices& axes) {
  const bool fixed = IsFixed(load.tensor());
  const auto stride = [&](const Expr& axis) -> std::string {
    if (axis.Is(Op::kConst) || !Uses(load, axis)) return "0";
    const std::optional<Expr> step = fixed ? std::nullopt : Coefficient(PositionOf(load), axis);
    return step ? SizesText({*step}) : "*";
  };
  return Cat(fixed ? "fixed " : "", load.dtype(), "(", Join(axes, ",", stride), ")");
}

}  // namespace

Tuning ParseTuning(std::string_view text) {
  const Strings lines = absl::StrSplit(std::string(text), '\n');
  const Strings first = WordsOf(lines[0]);
  if (first.size() != 2 || first[0] != kMagic)
    Invalid("this is not a tuning file\n  make one with onnxcc tune");
  if (first[1] != kVersion)
    Invalid("this onnxcc reads tuning files of version ", kVersion, " only\n  run onnxcc tune again");
  Tuning tuning;
  std::set<std::pair<std::string, std::string>> seen;
  bool ended = false;
  for (int line = 2; line <= std::ssize(lines); ++line) {
    const std::string content = lines[line - 1].substr(0, lines[line - 1].find('#'));
    if (WordsOf(content).empty()) continue;
    if (ended) Invalid("line ", line, " comes after the line '", kEnd, "'");
    ended = WordsOf(content) == Strings{std::string(kEnd)};
    if (ended) continue;
    const TuningEntry& entry = tuning.entries.emplace_back(ParseEntry(content, line));
    if (!seen.emplace(entry.target, entry.kernel).second)
      Invalid("line ", line, " repeats an earlier target and kernel");
  }
  if (!ended) Invalid("it is truncated: its last line is not '", kEnd, "'");
  return tuning;
}

std::string PrintTuning(const Tuning& tuning) {
  std::string out = Cat(kMagic, " ", kVersion, "\n# target | kernel | schedule\n");
  const auto field = [](const auto& pair) { return Cat(pair.first, "=", pair.second); };
  for (const TuningEntry& entry : tuning.entries)
    out += Cat(entry.target, " | ", entry.kernel, " | ", Join(entry.schedule, " ", field), "\n");
  return Cat(out, kEnd, "\n");
}

std::string KernelKey(const Node& reduction) {
  constexpr std::array kReducers{"sum", "product", "max", "min"};
  const ComputeOp& op = *reduction.As<ComputeOp>();
  const Shape& shape = reduction.value().shape();
  std::set<std::string> operands;
  for (const Expr& load : Collect(op.term, Op::kLoad)) operands.insert(OperandText(load, AllAxes(reduction)));
  return Cat(kReducers[static_cast<size_t>(op.reducer)], " ", op.term.dtype(), "[", SizesText(shape),
             "] over [", SizesText(op.window), "]", operands.empty() ? "" : " of ", Join(operands, " and "));
}

ScheduleFields FieldsOf(const Tiling& tiling) {
  const auto axis = [](int number) { return number == kNoAxis ? "none" : Cat(number); };
  return {{"row-axis", axis(tiling.row_axis)},
          {"rows", Cat(tiling.rows)},
          {"vector-axis", axis(tiling.vector_axis)},
          {"vectors", Cat(tiling.vectors)},
          {"lanes", Cat(tiling.lanes)},
          {"dot", tiling.dot ? std::string(tiling.dot->name) : "none"}};
}

TunedChoice::TunedChoice(const Tuning& tuning, std::string_view target) : tuning_(tuning), target_(target) {
  for (const TuningEntry& entry : tuning.entries) {
    if (entry.target == target) entries_[entry.kernel] = &entry;
  }
}

Tiling TunedChoice::operator()(const Node& reduction, const std::vector<Tiling>& ranked) {
  const auto found = entries_.find(KernelKey(reduction));
  if (found == entries_.end()) return ranked.front();
  const TuningEntry& entry = *found->second;
  met_.insert(entry.line);
  // The cost model decides whatever the entry leaves open, such as a field that a later release has added.
  const auto match = std::ranges::find_if(
      ranked, [&](const Tiling& tiling) { return std::ranges::includes(FieldsOf(tiling), entry.schedule); });
  if (match == ranked.end()) return ranked.front();
  applied_.insert(entry.line);
  return *match;
}

std::vector<std::string> TunedChoice::Notes() const {
  std::map<std::string, Strings> lines;  // By the reason.
  for (const TuningEntry& entry : tuning_.entries) {
    if (applied_.contains(entry.line)) continue;
    std::string reason = "no such kernel is scheduled";
    if (met_.contains(entry.line)) reason = "the schedule is not on offer for that kernel";
    if (entry.target != target_) reason = Cat("the target is ", target_, ", not ", entry.target);
    lines[reason].push_back(Cat(entry.line));
  }
  Strings notes;
  for (auto& [reason, all] : lines) {
    const size_t count = all.size();
    all.resize(std::min(count, kMostLinesShown));
    const std::string more = count > all.size() ? Cat(" and ", count - all.size(), " more") : "";
    notes.push_back(
        Cat("--tuning: ", count == 1 ? "line " : "lines ", Join(all), more, " had no effect: ", reason));
  }
  return notes;
}

}  // namespace onnxcc
