#include "tools/compare.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <iomanip>
#include <limits>
#include <span>

#include "support/text.h"

namespace onnxcc {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

double FloatDistance(double a, double b) {
  if (a == b || (std::isnan(a) && std::isnan(b))) return 0;
  return std::isfinite(a) && std::isfinite(b) ? std::abs(a - b) : kInfinity;
}

std::optional<double> Cosine(const std::vector<double>& a, const std::vector<double>& b) {
  double ab = 0;
  double aa = 0;
  double bb = 0;
  for (size_t k = 0; k < a.size(); ++k) {
    ab += a[k] * b[k];
    aa += a[k] * a[k];
    bb += b[k] * b[k];
  }
  const double cosine = ab / (std::sqrt(aa) * std::sqrt(bb));
  return a.size() > 1 && std::isfinite(cosine) ? std::optional(cosine) : std::nullopt;
}

// A tie in `expected` lets either of its winners count.
std::optional<double> TopOneAgreement(std::span<const double> actual, std::span<const double> expected,
                                      const Ints& dims) {
  if (dims.empty() || dims.back() < 2 || actual.empty()) return std::nullopt;
  const size_t width = dims.back();
  size_t agreeing = 0;
  for (size_t start = 0; start < actual.size(); start += width) {
    const auto winner = std::ranges::max_element(actual.subspan(start, width)) - actual.begin();
    agreeing += FloatDistance(expected[winner], std::ranges::max(expected.subspan(start, width))) == 0;
  }
  return static_cast<double>(agreeing * width) / static_cast<double>(actual.size());
}

std::string PositionText(int64_t position, const Ints& dims) {
  Ints indices(dims.size());
  for (size_t k = dims.size(); k-- > 0; position /= dims[k]) indices[k] = position % dims[k];
  return Cat("[", Join(indices), "]");
}

std::string LeafText(const Data& leaf, int64_t position) {
  return leaf.kind == Data::kStrings ? Cat(std::quoted(leaf.strings[position]))
                                     : ElementText(leaf.tensor, position);
}

Comparison CompareLeaves(const Data& actual, const Data& expected, const Allowance& allowance) {
  const bool is_numeric = actual.kind == Data::kTensor;
  const int64_t count = ElementsIn(actual);
  Comparison result{.in_steps = allowance.in_steps};
  int64_t wrong = 0;
  int64_t worst = 0;
  double worst_error = 0;
  double squares = 0;
  for (int64_t k = 0; k < count; ++k) {
    const double error = Distance(actual, expected, k);
    result.max_error = std::max(result.max_error, error);
    squares += error * error;
    if (error <= allowance.At(expected, k)) continue;
    ++wrong;
    if (error > worst_error) {
      worst = k;
      worst_error = error;
    }
  }
  if (wrong > 0) {
    const double allowed = allowance.At(expected, worst);
    result.mismatch = Cat(wrong, " of ", count, " elements differ; ",
                          PositionText(worst, is_numeric ? actual.tensor.dims() : actual.dims), " is ",
                          LeafText(actual, worst), ", expected ", LeafText(expected, worst),
                          allowed > 0 ? Cat(" within ", std::setprecision(3), allowed) : "");
  }
  result.rms_error = count == 0 ? 0 : std::sqrt(squares / static_cast<double>(count));
  if (!is_numeric) return result;
  const std::vector<double> a = actual.tensor.ToDoubles();
  const std::vector<double> b = expected.tensor.ToDoubles();
  result.cosine = Cosine(a, b);
  if (HoldsFloats(actual) || result.in_steps) result.top1 = TopOneAgreement(a, b, actual.tensor.dims());
  return result;
}

bool IsLeaf(const Data& data) { return data.kind == Data::kTensor || data.kind == Data::kStrings; }

}  // namespace

double Allowance::BoundAt(const Data& expected, int64_t position) const {
  const double value = expected.kind == Data::kTensor ? expected.tensor.Double(position) : 0;
  return absolute + (std::isfinite(value) ? relative * std::abs(value) : 0);
}

double Allowance::At(const Data& expected, int64_t position) const {
  return BoundAt(expected, position) + (slack.empty() ? 0 : std::max(slack[position] - absolute, 0.0));
}

std::vector<const Data*> Leaves(const Data& data) {
  if (IsLeaf(data)) return {&data};
  std::vector<const Data*> leaves;
  for (const Data& item : data.items) std::ranges::copy(Leaves(item), std::back_inserter(leaves));
  return leaves;
}

int64_t ElementsIn(const Data& leaf) {
  return leaf.kind == Data::kStrings ? std::ssize(leaf.strings) : leaf.tensor.size();
}

bool HoldsFloats(const Data& leaf) { return leaf.kind == Data::kTensor && IsFloat(leaf.tensor.dtype()); }

double Distance(const Data& a, const Data& b, int64_t position) {
  if (a.kind == Data::kStrings) return a.strings[position] == b.strings[position] ? 0 : 1;
  const double distance = FloatDistance(a.tensor.Double(position), b.tensor.Double(position));
  // Doubles cannot tell all 64-bit integers apart.
  const bool integers_differ = !HoldsFloats(a) && a.tensor.At(position) != b.tensor.At(position);
  return integers_differ ? std::max(distance, 1.0) : distance;
}

std::string ElementText(const Tensor& tensor, int64_t position) {
  if (IsFloat(tensor.dtype())) return Cat(std::setprecision(8), tensor.Double(position));
  return tensor.dtype() == DType::kU64 ? Cat(static_cast<uint64_t>(tensor.At(position)))
                                       : Cat(tensor.At(position));
}

std::string TypeText(const Data& data) {
  switch (data.kind) {
    case Data::kTensor:
      return Cat(data.tensor.dtype(), "[", Join(data.tensor.dims()), "]");
    case Data::kStrings:
      return Cat("string[", Join(data.dims), "]");
    case Data::kSequence:
      return Cat("sequence of ", data.items.size());
    case Data::kOptional:
      return data.items.empty() ? "empty optional" : "optional";
  }
  return {};
}

Comparison Compare(const Data& actual, const Data& expected, std::span<const Allowance> allowances) {
  Comparison result;
  if (TypeText(actual) != TypeText(expected)) {
    result.mismatch = Cat("it is ", TypeText(actual), ", expected ", TypeText(expected));
    result.max_error = result.rms_error = NAN;
  } else if (IsLeaf(actual)) {
    result = CompareLeaves(actual, expected, allowances.front());
  } else {
    for (size_t k = 0; k < actual.items.size(); ++k) {
      const Comparison item = Compare(actual.items[k], expected.items[k], allowances);
      allowances = allowances.subspan(Leaves(expected.items[k]).size());
      result.max_error = std::max(result.max_error, item.max_error);
      result.rms_error = std::max(result.rms_error, item.rms_error);
      if (result.agrees() && !item.agrees()) result.mismatch = Cat("element ", k, ": ", item.mismatch);
    }
  }
  result.type = TypeText(actual);
  result.only_nans = HoldsOnlyNans(expected);
  return result;
}

bool HoldsOnlyNans(const Data& data) {
  bool any = false;
  for (const Data* leaf : Leaves(data)) {
    for (int64_t k = 0; k < ElementsIn(*leaf); ++k) {
      if (!HoldsFloats(*leaf) || !std::isnan(leaf->tensor.Double(k))) return false;
      any = true;
    }
  }
  return any;
}

Comparison Overall(const std::vector<Comparison>& all) {
  const auto mean = [&](const auto& measure) -> std::optional<double> {
    double sum = 0;
    int count = 0;
    for (const Comparison& one : all) {
      const std::optional<double> value = std::invoke(measure, one);
      if (!value) continue;
      sum += *value;
      ++count;
    }
    return count == 0 ? std::nullopt : std::optional(sum / count);
  };
  Comparison total{.name = all[0].name, .type = all[0].type, .in_steps = all[0].in_steps};
  for (const Comparison& one : all) {
    if (std::isnan(one.max_error) || one.max_error > total.max_error) total.max_error = one.max_error;
  }
  total.rms_error =
      std::sqrt(mean([](const Comparison& one) { return one.rms_error * one.rms_error; }).value());
  total.only_nans = std::ranges::all_of(all, &Comparison::only_nans);
  total.cosine = mean(&Comparison::cosine);
  total.top1 = mean(&Comparison::top1);
  if (const auto wrong = std::ssize(all) - std::ranges::count_if(all, &Comparison::agrees))
    total.mismatch = Cat("it differs in ", wrong, " of ", all.size(), " sets");
  return total;
}

bool Identical(const Data& a, const Data& b) {
  return Compare(a, b, std::vector<Allowance>(Leaves(b).size())).agrees();
}

}  // namespace onnxcc
