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
constexpr int64_t kMostRoundingSteps = 8;
constexpr double kMixedPrecisionUnits = 8;  // The roundings of all layers add up.
constexpr double kStepsInRange = 200;       // Calibration leaves some of the 255 unused.

bool IsQuantizedType(DType type) { return IsInteger(type) && Bits(type) <= 16; }

bool Rounds(const Origin& origin) {
  return origin.type.find("QuantizeLinear") != std::string::npos ||
         origin.type.find("QLinear") != std::string::npos || origin.type.ends_with("QGemm");
}

struct Census {
  int64_t roundings = 0;
  bool sums = false;

  void Count(const Graph& graph) {
    for (const auto& node : graph.nodes) {
      for (const Graph* region : RegionsOf(*node)) Count(*region);
      const auto* compute = node->As<ComputeOp>();
      if (compute == nullptr) continue;
      sums |= compute->term.defined() && compute->reducer == Reducer::kSum;
      roundings += IsQuantizedType(node->types[0].dtype) && std::ranges::any_of(node->origins, Rounds);
    }
  }
};

double Epsilon(DType half) { return half == DType::kF16 ? 0x1p-10 : 0x1p-7; }

Bound DefaultFloatBound(DType type, const std::vector<double>& expected, int64_t steps,
                        std::optional<DType> precision) {
  double low = 0;
  double high = 0;
  for (const double value : expected) {
    if (!std::isfinite(value)) continue;
    low = std::min(low, value);
    high = std::max(high, value);
  }
  const double peak = std::max(high, -low);
  Bound bound;
  if (Bits(type) >= 32) {
    // Sums cancel, so the error of a small element follows the large ones. An output that is small
    // throughout, such as a probability near zero, came from larger values too.
    bound = {.absolute = 1e-6 + 3e-5 * peak, .relative = 1e-3};
  } else if (Bits(type) == 16) {
    const double unit = Epsilon(type);
    bound = {.absolute = unit * std::clamp(peak, 1.0, 32.0), .relative = 2 * unit};
  }
  if (precision) bound.absolute += kMixedPrecisionUnits * Epsilon(*precision) * peak;
  bound.absolute += static_cast<double>(steps) * (high - low) / kStepsInRange;
  return bound;
}

// Equal infinities and two NaNs are no distance apart, and one NaN is infinitely far from a number.
double Distance(double a, double b) {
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
    agreeing += Distance(expected[winner], std::ranges::max(expected.subspan(start, width))) == 0;
  }
  return static_cast<double>(agreeing * width) / static_cast<double>(actual.size());
}

std::string PositionText(int64_t position, const Ints& dims) {
  Ints indices(dims.size());
  for (size_t k = dims.size(); k-- > 0; position /= dims[k]) indices[k] = position % dims[k];
  return Cat("[", Join(indices), "]");
}

Comparison CompareTensors(const Tensor& actual, const Tensor& expected, const Tolerance& tolerance,
                          int64_t rounding_steps) {
  const std::vector<double> a = actual.ToDoubles();
  const std::vector<double> b = expected.ToDoubles();
  const int64_t steps = tolerance.steps.value_or(rounding_steps);
  const bool is_float = IsFloat(actual.dtype());
  Comparison result{.in_steps = IsQuantizedType(actual.dtype()) && std::max(steps, rounding_steps) > 0};
  const Bound bound = BoundFor(expected, tolerance, rounding_steps);

  int64_t wrong = 0;
  int64_t worst = 0;
  double worst_error = 0;
  double squares = 0;
  const auto allowed = [&](int64_t k) {
    return bound.absolute + (std::isfinite(b[k]) ? bound.relative * std::abs(b[k]) : 0);
  };
  for (int64_t k = 0; k < actual.size(); ++k) {
    double error = Distance(a[k], b[k]);
    // Doubles cannot tell all 64-bit integers apart.
    if (!is_float && actual.At(k) != expected.At(k)) error = std::max(error, 1.0);
    result.max_error = std::max(result.max_error, error);
    squares += error * error;
    if (error <= allowed(k)) continue;
    ++wrong;
    if (error > worst_error) std::tie(worst, worst_error) = std::pair(k, error);
  }
  if (wrong > 0) {
    result.mismatch =
        Cat(wrong, " of ", actual.size(), " elements differ; ", PositionText(worst, actual.dims()), " is ",
            ElementText(actual, worst), ", expected ", ElementText(expected, worst),
            allowed(worst) > 0 ? Cat(" within ", std::setprecision(3), allowed(worst)) : "");
  }
  result.rms_error = a.empty() ? 0 : std::sqrt(squares / static_cast<double>(a.size()));
  result.cosine = Cosine(a, b);
  if (is_float || result.in_steps) result.top1 = TopOneAgreement(a, b, actual.dims());
  return result;
}

}  // namespace

Bound BoundFor(const Tensor& expected, const Tolerance& tolerance, int64_t rounding_steps) {
  const int64_t steps = tolerance.steps.value_or(rounding_steps);
  if (!IsFloat(expected.dtype()))
    return {.absolute = IsQuantizedType(expected.dtype()) ? static_cast<double>(steps) : 0};
  const Bound bound = DefaultFloatBound(expected.dtype(), expected.ToDoubles(), steps, tolerance.precision);
  return {tolerance.atol.value_or(bound.absolute), tolerance.rtol.value_or(bound.relative)};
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

int64_t RoundingSteps(const Graph& graph) {
  Census census;
  census.Count(graph);
  // Without sums, whose order and scaling are free, the definition leaves no choice.
  return census.sums || census.roundings > 1 ? std::min(census.roundings, kMostRoundingSteps) : 0;
}

Comparison Compare(const Data& actual, const Data& expected, const Tolerance& tolerance,
                   int64_t rounding_steps) {
  Comparison result;
  if (TypeText(actual) != TypeText(expected)) {
    result.mismatch = Cat("it is ", TypeText(actual), ", expected ", TypeText(expected));
    result.max_error = result.rms_error = NAN;
  } else if (actual.kind == Data::kTensor) {
    result = CompareTensors(actual.tensor, expected.tensor, tolerance, rounding_steps);
  } else if (actual.strings != expected.strings) {
    const auto [got, wanted] = std::ranges::mismatch(actual.strings, expected.strings);
    result.mismatch = Cat(PositionText(got - actual.strings.begin(), actual.dims), " is ", std::quoted(*got),
                          ", expected ", std::quoted(*wanted));
  } else {
    for (size_t k = 0; k < actual.items.size(); ++k) {
      const Comparison item = Compare(actual.items[k], expected.items[k], tolerance, rounding_steps);
      result.max_error = std::max(result.max_error, item.max_error);
      result.rms_error = std::max(result.rms_error, item.rms_error);
      if (result.agrees() && !item.agrees()) result.mismatch = Cat("element ", k, ": ", item.mismatch);
    }
  }
  result.type = TypeText(actual);
  return result;
}

Comparison Overall(const std::vector<Comparison>& all) {
  const auto mean = [&](const auto& measure) -> std::optional<double> {
    double sum = 0;
    int count = 0;
    for (const Comparison& one : all) {
      if (const std::optional<double> value = std::invoke(measure, one)) sum += *value, ++count;
    }
    return count == 0 ? std::nullopt : std::optional(sum / count);
  };
  Comparison total{.name = all[0].name, .type = all[0].type, .in_steps = all[0].in_steps};
  for (const Comparison& one : all) {
    if (std::isnan(one.max_error) || one.max_error > total.max_error) total.max_error = one.max_error;
  }
  total.rms_error =
      std::sqrt(mean([](const Comparison& one) { return one.rms_error * one.rms_error; }).value());
  total.cosine = mean(&Comparison::cosine);
  total.top1 = mean(&Comparison::top1);
  if (const auto wrong = std::ssize(all) - std::ranges::count_if(all, &Comparison::agrees))
    total.mismatch = Cat("it differs in ", wrong, " of ", all.size(), " sets");
  return total;
}

bool Identical(const Data& a, const Data& b) { return Compare(a, b, {0.0, 0.0, 0}, 0).agrees(); }

}  // namespace onnxcc
