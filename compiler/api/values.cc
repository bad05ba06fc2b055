#include "api/values.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <cmath>

#include "support/error.h"
#include "support/spelling.h"

namespace onnxcc {

int64_t InRange(int64_t number, int64_t least, int64_t most) {
  if (number < least || number > most) {
    Fail(Fault::kUsage, "'", number, "' is not a whole number from ", least,
         most == INT64_MAX ? " up" : Cat(" to ", most));
  }
  return number;
}

int64_t ParseInteger(const std::string& text) {
  int64_t number = 0;
  if (!absl::SimpleAtoi(text, &number)) Fail(Fault::kUsage, "'", text, "' is not a whole number");
  return number;
}

int64_t ParseBytes(const std::string& text) {
  std::string number = absl::AsciiStrToUpper(text);
  if (number.ends_with('B')) number.resize(number.size() - (number.ends_with("IB") ? 2 : 1));
  int shift = 0;
  for (const auto& [letter, bits] : {std::pair('K', 10), std::pair('M', 20), std::pair('G', 30)}) {
    if (number.ends_with(letter)) shift = bits;
  }
  if (shift > 0) number.pop_back();
  double amount = 0;
  const bool parsed = absl::SimpleAtod(number, &amount);
  amount = std::ldexp(amount, shift);
  if (!parsed || !(amount >= 0) || amount > static_cast<double>(kMostBytes))
    Fail(Fault::kUsage, "'", text, "' is not a size such as 20000, 64K or 1.5M");
  return static_cast<int64_t>(amount);
}

double ParseAmount(const std::string& text) {
  double amount = 0;
  if (!absl::SimpleAtod(text, &amount) || !std::isfinite(amount) || amount < 0) {
    Fail(Fault::kUsage, "'", text, "' is not a number from 0 up");
  }
  return amount;
}

size_t ParseChoice(const std::string& text, const Strings& choices) {
  const auto found = std::ranges::find(choices, text);
  if (found == choices.end()) {
    Fail(Fault::kUsage, "unknown value '", text, "'", DidYouMean(text, choices), "\n  choose from ",
         Join(choices));
  }
  return found - choices.begin();
}

Strings ParseList(const std::string& text) {
  Strings items = absl::StrSplit(text, ',', absl::SkipEmpty());
  if (items.empty()) Fail(Fault::kUsage, "the list is empty");
  return items;
}

std::pair<std::string, std::string> ParseAssignment(const std::string& text) {
  const size_t equals = text.rfind('=');
  if (equals == std::string::npos || equals == 0)
    Fail(Fault::kUsage, "'", text, "' is not of the form NAME=VALUE");
  return {text.substr(0, equals), text.substr(equals + 1)};
}

}  // namespace onnxcc
