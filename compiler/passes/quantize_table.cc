// A function of one 16-bit element, as a table with linear interpolation. The inputs are cut into equal
// segments, and each gets as many entries as it needs to stay within a step: one where the function is
// straight, and one for each input around a jump.
//
//   place = directory[input / segment]            the segment's first entry, and the spacing of its entries
//   k     = first + input % segment / spacing
//   y     = entries[k] + (entries[k + 1] - entries[k]) * (input % spacing) / spacing
#include <algorithm>
#include <cmath>

#include "analysis/formula.h"
#include "analysis/grid.h"
#include "ir/builder.h"
#include "passes/quantize.h"

namespace onnxcc {
namespace {

constexpr int64_t kInputs = 1 << 16;
constexpr int kSpacingBits = 4;  // The low part of a place in the directory holds the spacing's logarithm.
constexpr int64_t kMostEntries = (1 << (16 - kSpacingBits)) - 1;

struct InterpolatedTable {
  int segment_bits;
  Ints directory;
  Ints entries;

  size_t size() const { return directory.size() + entries.size(); }
};

// The function before it is rounded, at each input and one past the last, in units of an entry.
std::vector<double> Samples(const Expr& quantize, const Expr& element, int fraction_bits) {
  const Expr position = Axis(0, kInputs);
  const Expr input = Cast(element.dtype(), position + RangeOf(element.dtype()).min);
  std::vector<double> values =
      Grid({position}).Evaluate(Substitute(quantize.operand(0), {element}, {input})).ToDoubles();
  const double scale = quantize.operand(1).AsDouble().value_or(1);
  const auto zero = static_cast<double>(quantize.operand(2).payload());
  const Interval range = RangeOf(quantize.dtype());
  // A NaN may become any level, so it takes its neighbour's, which keeps the table short.
  double level = zero;
  for (size_t k = values.size(); k-- > 0;) {
    if (!std::isnan(values[k])) level = values[k] / scale + zero;
    values[k] = std::ldexp(std::clamp<double>(level, range.min, range.max), fraction_bits);
  }
  values.push_back(values.back());
  return values;
}

bool IsNearlyStraight(const std::vector<double>& samples, int64_t first, int64_t length, int64_t spacing,
                      double tolerance) {
  for (int64_t left = first; left < first + length; left += spacing) {
    const double start = std::round(samples[left]);
    const double slope = (std::round(samples[left + spacing]) - start) / static_cast<double>(spacing);
    for (int64_t k = 1; k < spacing; ++k) {
      if (std::abs(start + slope * static_cast<double>(k) - samples[left + k]) > tolerance) return false;
    }
  }
  return true;
}

// Gives each segment the widest spacing at which interpolation stays within `tolerance`.
InterpolatedTable Fit(const std::vector<double>& samples, int segment_bits, double tolerance) {
  InterpolatedTable table{segment_bits};
  const int64_t length = int64_t{1} << segment_bits;
  for (int64_t first = 0; first < kInputs; first += length) {
    int bits = segment_bits;
    while (!IsNearlyStraight(samples, first, length, int64_t{1} << bits, tolerance)) --bits;
    table.directory.push_back(std::ssize(table.entries) << kSpacingBits | bits);
    for (int64_t k = first; k < first + length; k += int64_t{1} << bits)
      table.entries.push_back(std::llround(samples[k]));
  }
  table.entries.push_back(std::llround(samples.back()));
  return table;
}

Expr LookUp(const InterpolatedTable& table, const Expr& element, DType entry_type, int fraction_bits) {
  const auto constant = [](DType type, const Ints& values) {
    return Constant(Tensor::FromInts(type, {std::ssize(values)}, values));
  };
  const Value entries = constant(entry_type, table.entries);
  const int bits = table.segment_bits;
  const int mask = (1 << bits) - 1;
  const Expr input = Cast(DType::kI32, element) - RangeOf(element.dtype()).min;
  const Expr place = Cast(DType::kI32, constant(DType::kU16, table.directory)(ShiftRight(input, bits)));
  const Expr spacing = place & ((1 << kSpacingBits) - 1);
  // The upper bits count entries, and the lower ones say how far the input is past one.
  const Expr within = ShiftRight(ShiftLeft(input & mask, bits), spacing);
  const Expr k =
      Clamp(ShiftRight(place, kSpacingBits) + ShiftRight(within, bits), 0, entries.dim(0).payload() - 2);
  const Expr left = Cast(DType::kI32, entries(k));
  const Expr right = Cast(DType::kI32, entries(k + 1));
  const int shift = bits + fraction_bits;
  return ShiftRight(left * (1 << bits) + (right - left) * (within & mask) + (1 << (shift - 1)), shift);
}

}  // namespace

std::optional<Expr> Interpolated(const Expr& quantize, const Expr& element) {
  const bool is_wide = Bits(quantize.dtype()) == 16;
  const int fraction_bits = is_wide ? 0 : 7;
  // A quarter of a step, beside the rounding of the entries.
  const double tolerance = std::ldexp(0.25, fraction_bits) + 0.5;
  const std::vector<double> samples = Samples(quantize, element, fraction_bits);
  std::vector<InterpolatedTable> tables;
  for (int segment_bits = 8; segment_bits <= 12; ++segment_bits)
    tables.push_back(Fit(samples, segment_bits, tolerance));
  const InterpolatedTable& shortest = *std::ranges::min_element(tables, {}, &InterpolatedTable::size);
  if (std::ssize(shortest.entries) > kMostEntries) return std::nullopt;
  return Cast(quantize.dtype(),
              LookUp(shortest, element, is_wide ? quantize.dtype() : DType::kI16, fraction_bits));
}

}  // namespace onnxcc
