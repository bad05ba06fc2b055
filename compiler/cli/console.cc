#include "cli/console.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <iomanip>
#include <iostream>
#include <sstream>

#include "support/text.h"

namespace onnxcc {
namespace {

bool IsTerminal(const std::ostream& out) {
  const char* kind = std::getenv("TERM");
  if (kind != nullptr && std::string_view(kind) == "dumb") return false;
  return (&out == &std::cout && isatty(STDOUT_FILENO) != 0) ||
         (&out == &std::cerr && isatty(STDERR_FILENO) != 0);
}

// Counts characters, not the bytes that continue one.
size_t Width(const std::string& text) {
  return std::ranges::count_if(text, [](char c) { return (c & 0xC0) != 0x80; });
}

void PrintLabelled(std::string_view label, Colour colour, std::string_view message) {
  ShowProgress("");
  std::istringstream lines{std::string(message)};
  for (std::string line; std::getline(lines, line);) {
    if (line.find_first_not_of(' ') == std::string::npos) continue;
    if (!line.starts_with(' ')) std::cerr << Painted(std::cerr, colour, label) << " ";
    std::cerr << Printable(line) << "\n";
  }
}

}  // namespace

std::string Painted(const std::ostream& out, Colour colour, std::string_view text) {
  const char* plain = std::getenv("NO_COLOR");
  if (!IsTerminal(out) || (plain != nullptr && *plain != '\0')) return std::string(text);
  return Cat("\x1b[1;", static_cast<int>(colour), "m", text, "\x1b[0m");
}

std::string Printable(std::string_view text) {
  std::string printable(text);
  std::ranges::replace_if(
      printable, [](unsigned char c) { return c < ' ' || c == 0x7F; }, '?');
  return printable;
}

void ShowProgress(const std::string& step) {
  if (IsTerminal(std::cerr)) std::cerr << "\x1b[K" << (step.empty() ? "" : step + "...\r") << std::flush;
}

void PrintError(std::string_view message) { PrintLabelled("error:", Colour::kRed, message); }

void PrintNotes(const std::vector<std::string>& notes) {
  PrintLabelled("note:", Colour::kCyan, Join(notes, "\n"));
}

Table::Table(std::string alignment, std::vector<std::string> heading)
    : alignment_(std::move(alignment)), has_heading_(!heading.empty()) {
  if (has_heading_) Add(std::move(heading));
}

void Table::Add(std::vector<std::string> row) {
  row.resize(alignment_.size());
  std::ranges::transform(row, row.begin(), Printable);
  rows_.push_back(std::move(row));
}

void Table::Print(std::ostream& out) const {
  std::vector<size_t> widths(alignment_.size());
  for (const auto& row : rows_) {
    for (size_t k = 0; k < row.size(); ++k) widths[k] = std::max(widths[k], Width(row[k]));
  }
  for (const auto& row : rows_) {
    std::string line;
    for (size_t k = 0; k < row.size(); ++k) {
      const std::string padding(widths[k] - Width(row[k]), ' ');
      if (widths[k] > 0) line += "  " + (alignment_[k] == 'r' ? padding + row[k] : row[k] + padding);
    }
    line.erase(line.find_last_not_of(' ') + 1);
    out << (has_heading_ && &row == rows_.data() ? Painted(out, Colour::kBold, line) : line) << "\n";
  }
}

std::string Grouped(int64_t number) {
  std::string text = std::to_string(number);
  for (auto at = std::ssize(text) - 3; at > (number < 0 ? 1 : 0); at -= 3) text.insert(at, ",");
  return text;
}

std::string Fixed(double number, int decimals) {
  return Cat(std::fixed, std::setprecision(decimals), number);
}

std::string Percent(double part, double whole) { return whole > 0 ? Fixed(100 * part / whole, 1) + "%" : ""; }

std::string Duration(double nanoseconds) {
  return nanoseconds < 1e6 ? Fixed(nanoseconds / 1e3, 2) + " us" : Fixed(nanoseconds / 1e6, 3) + " ms";
}

}  // namespace onnxcc
