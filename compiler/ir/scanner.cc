#include "ir/scanner.h"

#include <algorithm>

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/numbers.h>
#include "support/error.h"

namespace onnxcc {

bool Scanner::AtWord() const {
  return !token_.empty() && (absl::ascii_isalpha(token_[0]) || token_[0] == '_');
}

void Scanner::SkipBlanks() {
  while (!rest_.empty()) {
    if (rest_.starts_with("//")) {
      rest_.remove_prefix(std::min(rest_.find('\n'), rest_.size()));
    } else if (absl::ascii_isspace(rest_[0])) {
      line_ += rest_[0] == '\n';
      rest_.remove_prefix(1);
    } else {
      return;
    }
  }
}

size_t Scanner::TokenLength() const {
  const auto at = [&](size_t k) { return k < rest_.size() ? rest_[k] : '\0'; };
  const auto in_name = [&](size_t k) { return absl::ascii_isalnum(at(k)) || at(k) == '_'; };
  size_t end = 1;
  if (at(0) == '"') {
    while (end < rest_.size() && at(end) != '"') end += at(end) == '\\' ? 2 : 1;
    return end + 1;
  }
  if (absl::ascii_isdigit(at(0))) {
    while (in_name(end) || at(end) == '.' || (at(end - 1) == 'e' && (at(end) == '+' || at(end) == '-')))
      ++end;
    return end;
  }
  if (in_name(0) || at(0) == '%' || at(0) == '$') {
    while (in_name(end)) ++end;
    return end;
  }
  for (const std::string_view mark : {"==", "!=", "<=", ">=", "..."}) {
    if (rest_.starts_with(mark)) return mark.size();
  }
  return 1;
}

std::string Scanner::Take() {
  const std::string_view taken = token_;
  SkipBlanks();
  token_ = rest_.substr(0, TokenLength());
  rest_.remove_prefix(token_.size());
  return std::string(taken);
}

bool Scanner::Accept(std::string_view token) {
  if (token_ != token) return false;
  Take();
  return true;
}

void Scanner::Expect(std::string_view token) {
  if (!Accept(token)) Expected(Cat("'", token, "'"));
}

std::string Scanner::TakeWord() {
  if (!AtWord()) Expected("a name");
  return Take();
}

std::string Scanner::TakeString() {
  std::string text;
  const bool quoted = token_.size() > 1 && token_.front() == '"' && token_.back() == '"';
  if (!quoted || !absl::CUnescape({token_.data() + 1, token_.size() - 2}, &text)) Expected("a string");
  Take();
  return text;
}

int64_t Scanner::TakeInteger() {
  const std::string sign = Accept("-") ? "-" : "";
  int64_t value = 0;
  if (!absl::SimpleAtoi(Cat(sign, token_), &value)) Expected("an integer");
  Take();
  return value;
}

void Scanner::Expected(std::string_view what) const {
  Invalid("expected ", what, ", found ", token_.empty() ? "the end" : Cat("'", token_, "'"));
}

}  // namespace onnxcc
