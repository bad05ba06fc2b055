// Splits IR text into tokens: words, %tensors, $names, numbers, "strings" and punctuation.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace onnxcc {

class Scanner {
 public:
  explicit Scanner(std::string_view text) : rest_(text) {}

  std::string_view token() const { return token_; }  // Empty at the end, and before the first Take.
  int line() const { return line_; }
  bool AtWord() const;
  bool AtTensor() const { return token_.size() > 1 && token_[0] == '%'; }

  // Take() returns the current token and moves on. Accept() moves on only if the token is the given one, and
  // Expect() refuses any other.
  std::string Take();
  bool Accept(std::string_view token);
  void Expect(std::string_view token);
  std::string TakeWord();
  std::string TakeString();
  int64_t TakeInteger();
  [[noreturn]] void Expected(std::string_view what) const;

  // Calls `item` for each item of a list with commas between `open` and `close`.
  template <typename Item>
  void List(std::string_view open, std::string_view close, Item item) {
    Expect(open);
    for (bool first = true; !Accept(close); first = false) {
      if (!first && !Accept(",")) Expected(close);
      item();
    }
  }

 private:
  void SkipBlanks();
  size_t TokenLength() const;

  std::string_view rest_;
  std::string_view token_;
  int line_ = 1;
};

}  // namespace onnxcc
