// Text for people: colour, progress, tables and numbers.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <string>
#include <string_view>
#include <vector>

namespace onnxcc {

enum class Colour : uint8_t { kBold = 1, kRed = 31, kGreen = 32, kCyan = 36 };

// In colour if `out` is a terminal and NO_COLOR is not set.
std::string Painted(const std::ostream& out, Colour colour, std::string_view text);

// Names come from the model, so their control characters must not reach a terminal.
std::string Printable(std::string_view text);

// Shows the current step on one line of a terminal. An empty step clears the line.
void ShowProgress(const std::string& step);

// Each line that is not indented gets the label.
void PrintError(std::string_view message);
void PrintNotes(const std::vector<std::string>& notes);

class Table {
 public:
  // `alignment` has an 'l' or an 'r' for each column. A column whose cells and heading are all empty is left
  // out.
  explicit Table(std::string alignment, std::vector<std::string> heading = {});
  void Add(std::vector<std::string> row);
  void Print(std::ostream& out) const;

 private:
  std::string alignment_;
  bool has_heading_;
  std::vector<std::vector<std::string>> rows_;
};

std::string Grouped(int64_t number);  // "1,234,567"
std::string Fixed(double number, int decimals);
std::string Percent(double part, double whole);
std::string Duration(double nanoseconds);

}  // namespace onnxcc
