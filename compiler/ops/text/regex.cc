// Thompson's construction turns the pattern into an NFA over bytes, and the subset construction turns that
// into a DFA. A condition such as \b depends on the bytes on both sides. So a state of the DFA also remembers
// what kind of byte came last, and the NFA's epsilon edges are followed only once the next byte is seen.
#include "ops/text/regex.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <map>
#include <set>

#include "ops/text/regex_syntax.h"
#include "ops/text/unicode.h"
#include "support/error.h"

namespace onnxcc {
namespace {

constexpr size_t kMostPlaces = 1 << 14;
constexpr size_t kMostStates = 1 << 12;

// One byte for each kind that the conditions tell apart. Zero stands for either end of the text.
int KindOf(int byte) {
  if (byte == 0 || byte == '\n') return byte;
  return absl::ascii_isalnum(byte) || byte == '_' ? 'a' : ' ';
}

bool Holds(Regex::Kind condition, int before, int after) {
  switch (condition) {
    case Regex::kTextStart:
      return before == 0;
    case Regex::kTextEnd:
      return after == 0;
    case Regex::kLineStart:
      return before == 0 || before == '\n';
    case Regex::kLineEnd:
      return after == 0 || after == '\n';
    case Regex::kWordEdge:
      return (before == 'a') != (after == 'a');
    case Regex::kNoWordEdge:
      return (before == 'a') == (after == 'a');
    default:
      return true;
  }
}

// Its states are called places here, to tell them from the states of the DFA.
class Nfa {
 public:
  static constexpr int kEnd = 0;

  explicit Nfa(const Regex& regex) : places_(1), start_(Add(regex, kEnd)) {}
  int start() const { return start_; }

  // The bytes at which some place starts or stops accepting.
  std::set<int> Cuts() const {
    std::set<int> cuts = {0};
    for (int byte = 1; byte < 256; ++byte) {
      if (KindOf(byte) != KindOf(byte - 1)) cuts.insert(byte);
    }
    for (const Place& place : places_) {
      if (place.kind == Regex::kSet) cuts.insert({place.low, place.high + 1});
    }
    cuts.erase(256);
    return cuts;
  }

  struct Move {
    std::set<int> reached;
    bool accepts = false;  // Whether a match ends before the byte.
  };

  // Where `byte` leads from `pending`. The zero byte leads nowhere.
  Move Step(std::vector<int> pending, int before, int byte) const {
    Move move;
    std::vector<bool> seen(places_.size());
    while (!pending.empty()) {
      const int at = pending.back();
      pending.pop_back();
      if (seen[at]) continue;
      seen[at] = true;
      const Place& place = places_[at];
      if (at == kEnd) move.accepts = true;
      if (place.kind == Regex::kSet) {
        if (byte != 0 && place.low <= byte && byte <= place.high) move.reached.insert(place.next[0]);
      } else if (Holds(place.kind, before, KindOf(byte))) {
        pending.insert(pending.end(), place.next.begin(), place.next.end());
      }
    }
    return move;
  }

 private:
  // Takes a byte from `low` to `high` (kSet), or leads on freely while its condition holds.
  struct Place {
    Regex::Kind kind = Regex::kChoice;
    std::vector<int> next;
    int low = 0;
    int high = 0;
  };

  int New(Place place) {
    if (places_.size() == kMostPlaces) Unsupported("the pattern is too large");
    places_.push_back(std::move(place));
    return static_cast<int>(places_.size()) - 1;
  }

  // Splits a range until the encodings of each piece are all combinations of one range for each byte.
  void AddRange(char32_t first, char32_t last, int next, std::vector<int>& entries) {
    const auto split_after = [&](char32_t middle) {
      AddRange(first, middle, next, entries);
      AddRange(middle + 1, last, next, entries);
    };
    for (const char32_t longest : {0x7F, 0x7FF, 0xFFFF}) {
      if (first <= longest && longest < last) return split_after(longest);
    }
    for (const char32_t tail : {0x3F, 0xFFF, 0x3FFFF}) {
      if (last < 0x80 || (first | tail) == (last | tail)) break;
      if ((first & tail) != 0) return split_after(first | tail);
      if ((last & tail) != tail) return split_after((last & ~tail) - 1);
    }
    const std::string low = EncodeUtf8(first);
    const std::string high = EncodeUtf8(last);
    for (size_t k = low.size(); k-- > 0;) {
      next = New({Regex::kSet, {next}, static_cast<uint8_t>(low[k]), static_cast<uint8_t>(high[k])});
    }
    entries.push_back(next);
  }

  int AddRepeat(const Regex& repeat, int next) {
    int entry = next;
    if (!repeat.most) {
      entry = New({});
      const int again = Add(repeat.parts[0], entry);
      places_[entry].next = {again, next};
    }
    for (int k = repeat.least; k < repeat.most.value_or(0); ++k)
      entry = New({.next = {Add(repeat.parts[0], entry), next}});
    for (int k = 0; k < repeat.least; ++k) entry = New({.next = {Add(repeat.parts[0], entry)}});
    return entry;
  }

  // The place from which `regex` leads to `next`.
  int Add(const Regex& regex, int next) {
    std::vector<int> entries;
    switch (regex.kind) {
      case Regex::kSequence:
        for (size_t k = regex.parts.size(); k-- > 0;) next = Add(regex.parts[k], next);
        return next;
      case Regex::kChoice:
        for (const Regex& part : regex.parts) entries.push_back(Add(part, next));
        return New({.next = entries});
      case Regex::kSet:
        for (const auto& [first, last] : regex.set) AddRange(first, last, next, entries);
        return New({.next = entries});
      case Regex::kRepeat:
        return AddRepeat(regex, next);
      default:
        return New({regex.kind, {next}});
    }
  }

  std::vector<Place> places_;
  int start_;
};

}  // namespace

Automaton CompileRegex(const std::string& pattern) {
  const Nfa nfa(ParseRegex(pattern));
  const std::set<int> cuts = nfa.Cuts();
  Ints classes;
  for (int byte = 0; byte < 256; ++byte)
    classes.push_back(std::distance(cuts.begin(), cuts.upper_bound(byte)) - 1);

  using State = std::pair<std::vector<int>, int>;  // The places, and the kind of the last byte.
  std::vector<State> states(Automaton::kStart);
  std::map<State, int64_t> numbers;
  const auto number_after = [&](int byte, const std::set<int>& places) {
    const auto [entry, is_new] =
        numbers.try_emplace({{places.begin(), places.end()}, KindOf(byte)}, states.size());
    if (is_new) states.push_back(entry->first);
    return entry->second;
  };
  Ints starts;
  for (const int byte : cuts) starts.push_back(number_after(byte, {nfa.start()}));

  Ints next(cuts.size(), Automaton::kFailed);
  next.resize(2 * cuts.size(), Automaton::kMatched);
  Ints accepts(next.size(), 0);
  for (size_t from = Automaton::kStart; from < states.size(); ++from) {
    if (states.size() > kMostStates) Unsupported("the pattern needs more than ", kMostStates, " states");
    for (const int byte : cuts) {
      const Nfa::Move move = nfa.Step(states[from].first, states[from].second, byte);
      const int64_t last = byte == 0 && move.accepts ? Automaton::kMatched : Automaton::kFailed;
      next.push_back(move.reached.empty() ? last : number_after(byte, move.reached));
      accepts.push_back(move.accepts ? 1 : 0);
    }
  }
  const Ints table = {std::ssize(states), std::ssize(cuts)};
  return {.classes = Tensor::FromInts(DType::kU8, {256}, classes),
          .next = Tensor::FromInts(DType::kU16, table, next),
          .starts = Tensor::FromInts(DType::kU16, {std::ssize(cuts)}, starts),
          .accepts = Tensor::FromInts(DType::kBool, table, accepts)};
}

}  // namespace onnxcc
