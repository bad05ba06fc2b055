// Resize and Upsample, one axis after another. Each axis has two small tables, which say where an output
// reads and with which weights. They fold when the sizes are constant, and otherwise the run computes them:
//
//   y[p] = sum over the taps k of x[sources[k, p]] * weights[k, p]
#include <algorithm>
#include <cmath>

#include "ops/checks.h"
#include "ops/dimensions.h"
#include "ops/families.h"
#include "ops/known.h"
#include "ops/scope.h"
#include "ops/to_index.h"

namespace onnxcc {
namespace {

// Coordinates are f32, like the scales, so that ties fall as they do in the runtimes.
Expr Real(const Expr& e) { return Cast(DType::kF32, e); }

// How "nearest" picks a position. Before opset 11 it rounds up where the axis shrinks, and else down.
enum class Rounding : uint8_t { kByScale, kHalfDown, kHalfUp, kFloor, kCeil };

Rounding ReadNearestMode(const OnnxNode& node) {
  const std::string mode =
      node.Choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
  if (mode == "round_prefer_floor") return Rounding::kHalfDown;
  if (mode == "round_prefer_ceil") return Rounding::kHalfUp;
  return mode == "floor" ? Rounding::kFloor : Rounding::kCeil;
}

struct Method {
  std::string mode;
  std::string coordinates = "asymmetric";
  Rounding rounding = Rounding::kByScale;
  double cubic_a = 0;
  double extrapolation = 0;
  bool exclude_outside = false;
  bool antialias = false;

  bool Crops() const { return coordinates == "tf_crop_and_resize"; }
};

struct ResizedAxis {
  int64_t axis;
  Expr input;
  Expr output;
  Expr scale;
  Expr length;  // The output before it is rounded to a whole number.
  Expr crop_start = Real(0);
  Expr crop_end = Real(1);

  // The whole number by which the axis grows, if there is one.
  std::optional<int64_t> Factor() const {
    const int64_t factor = output.range().max / std::max<int64_t>(input.range().max, 1);
    if (factor == 0 || output != input * factor || scale != Real(factor)) return std::nullopt;
    return factor;
  }
};

Method ReadMethod(const OnnxNode& node) {
  if (node.version < 11) return {.mode = node.Choice("mode", {"nearest", "linear", "bilinear"})};
  return {
      .mode = node.Choice("mode", {"nearest", "linear", "cubic"}),
      .coordinates = node.Choice("coordinate_transformation_mode",
                                 {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                                  "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"}),
      .rounding = ReadNearestMode(node),
      .cubic_a = node.Float("cubic_coeff_a", -0.75),
      .extrapolation = node.Float("extrapolation_value", 0),
      .exclude_outside = node.Flag("exclude_outside"),
      .antialias = node.Flag("antialias")};
}

// Where in the input an output position lies.
Expr Source(const Method& method, const ResizedAxis& a, const Expr& position) {
  const std::string& mode = method.coordinates;
  const Expr x = Real(position);
  const Expr last = Real(a.input - 1);
  const Expr centered = (x + 0.5) / a.scale - 0.5;
  if (mode == "half_pixel") return centered;
  if (mode == "half_pixel_symmetric") return Real(a.input) / 2 * (1 - Real(a.output) / a.length) + centered;
  if (mode == "pytorch_half_pixel") return Select(a.output > 1, centered, 0);
  const Expr steps = Real(a.output) - 1;
  if (mode == "align_corners") return Select(a.output > 1, x * last / steps, 0);
  if (mode == "asymmetric") return x / a.scale;
  if (mode == "tf_half_pixel_for_nn") return (x + 0.5) / a.scale;
  return Select(a.output > 1, a.crop_start * last + x * (a.crop_end - a.crop_start) * last / steps,
                0.5 * (a.crop_start + a.crop_end) * last);
}

Expr Inside(const ResizedAxis& a, const Expr& whole) {
  return Cast(DType::kI32, Clamp(Cast(DType::kIndex, whole), 0, a.input - 1));
}

// Whether growing by a whole factor plainly repeats each element, which needs no table.
bool RepeatsElements(const Method& method) {
  const std::string& mode = method.coordinates;
  if (method.rounding == Rounding::kHalfDown || method.rounding == Rounding::kHalfUp)
    return mode == "half_pixel" || mode == "half_pixel_symmetric" || mode == "pytorch_half_pixel";
  return method.rounding != Rounding::kCeil && mode == "asymmetric";
}

Expr RoundedSource(Rounding rounding, const Expr& source, const Expr& scale) {
  constexpr double kHalf = 0.5 + 1e-6;  // A tie stays one though the scale was rounded.
  if (rounding == Rounding::kByScale) return Select(scale < 1, Ceil(source), Floor(source));
  if (rounding == Rounding::kHalfDown) return Ceil(source - kHalf);
  if (rounding == Rounding::kHalfUp) return Floor(source + kHalf);
  return rounding == Rounding::kFloor ? Floor(source) : Ceil(source);
}

Value Nearest(Value x, const Method& method, const ResizedAxis& a) {
  const Shape shape = With(x.shape(), a.axis, a.output);
  if (const std::optional<int64_t> factor = a.Factor(); factor && RepeatsElements(method)) {
    return Compute(shape, [&](const Indices& i) { return x(With(i, a.axis, i[a.axis] / *factor)); });
  }
  const Value sources = Compute({a.output}, [&](const Indices& i) {
    return Inside(a, RoundedSource(method.rounding, Source(method, a, i[0]), a.scale));
  });
  return Compute(shape, [&](const Indices& i) { return x(With(i, a.axis, sources(i[a.axis]))); });
}

// The weight of an input at the distance `d` from the source.
Expr Filter(const Method& method, const Expr& d) {
  if (method.mode != "cubic") return Max(0, 1 - d);
  const double a = method.cubic_a;
  return Select(d <= 1, ((a + 2) * d - (a + 3)) * d * d + 1,
                Select(d < 2, (((d - 5) * d + 8) * d - 4) * a, 0));
}

// How many inputs on each side of a source have weight. Antialiasing widens the filter as the axis shrinks.
Expr FilterReach(const Method& method, const ResizedAxis& a) {
  const int64_t radius = method.mode == "cubic" ? 2 : 1;
  if (!method.antialias) return radius;
  if (a.scale == Real(a.output) / Real(a.input) && a.output.range().min > 0)
    return Max(CeilDiv(a.input * radius, a.output), radius);
  const double least_scale = 0.5 / static_cast<double>(std::max<int64_t>(a.input.range().max, 1));
  const Expr reach = Ceil(static_cast<double>(radius) / Clamp(Cast(DType::kF64, a.scale), least_scale, 1.0));
  const auto most = static_cast<int64_t>(std::ceil(static_cast<double>(radius) / least_scale));
  return RunTimeSize(Clamp(Cast(DType::kIndex, reach), radius, most), {radius, most}, "reach");
}

Value Interpolated(Value x, const Method& method, const ResizedAxis& a) {
  constexpr int64_t kMostUnrolled = 4;
  const Expr reach = FilterReach(method, a);
  const Expr taps = 2 * reach;
  const auto neighbour = [&](const Indices& i) {
    return Floor(Source(method, a, i[1])) + Real(i[0] + 1 - reach);
  };
  const Value sources = Compute({taps, a.output}, [&](const Indices& i) { return Inside(a, neighbour(i)); });
  Value weights = Compute({taps, a.output}, [&](const Indices& i) {
    const Expr distance = Abs(neighbour(i) - Source(method, a, i[1]));
    const Expr weight = Filter(method, method.antialias ? distance * Min(1, a.scale) : distance);
    const Expr counts = Bool(!method.exclude_outside) || (neighbour(i) >= 0 && neighbour(i) < Real(a.input));
    return Cast(x.dtype(), Select(counts, weight, 0));
  });
  if (method.antialias || method.exclude_outside)
    weights = weights / Reduce(Reducer::kSum, weights, {0}, kKeepDims);
  const auto term = [&](const Indices& i, const Indices& r) {
    return x(With(i, a.axis, sources(r[0], i[a.axis]))) * weights(r[0], i[a.axis]);
  };
  const Shape shape = With(x.shape(), a.axis, a.output);
  if (!taps.AsInt() || taps.payload() > kMostUnrolled) return Sum(shape, {taps}, term);
  return Compute(shape, [&](const Indices& i) {
    Expr sum = term(i, {0});
    for (int64_t k = 1; k < taps.payload(); ++k) sum = sum + term(i, {k});
    return sum;
  });
}

// A size that follows from scales in the data. Unless the user gave a capacity, a size that the file declares
// holds, and the run checks that the scales agree with it.
Expr SizeFromData(const OnnxNode& node, int64_t axis, const Expr& size) {
  Scope& scope = *node.scope;
  const std::optional<int64_t> declared = scope.DeclaredSize(axis);
  if (!declared || scope.limits.dimension || !size.Contains(Op::kLoad))
    return AsDimension(node, size, "the scaled size");
  scope.Note(
      "scales that do not give its declared shape return an error; --capacity dimension=N allows others");
  scope.Demand(Eq(size, *declared));
  return *declared;
}

Expr ScaledSize(const OnnxNode& node, int64_t axis, const Expr& scale) {
  const Expr input = node[0].dim(axis);
  const auto scaled = [&](const Expr& size) { return ToIndex(Floor(Real(size) * scale)); };
  const Expr size = scaled(input);
  if (!scale.AsDouble()) return SizeFromData(node, axis, size);
  const int64_t bound = *scaled(input.range().max).AsInt();
  if (bound >= kIndexLimit) Unsupported("the scale ", *scale.AsDouble(), " is too large");
  return size.range().max <= bound ? size : RunTimeSize(size, {0, bound});
}

// Where the data gives a number for every axis of an image, those of the batch and the channels are taken to
// be `unchanged`, and the run checks it. Otherwise every layer that follows would have open channels.
Exprs KeepingLeadingAxes(const OnnxNode& node, Exprs given, const Exprs& unchanged) {
  const auto is_data = [](const Expr& e) { return e.Contains(Op::kLoad); };
  if (node[0].rank() < 3 || given.size() != node[0].rank() || node.HasAttribute("axes") ||
      !std::ranges::all_of(given, is_data)) {
    return given;
  }
  node.scope->Note("the data decides how it resizes; a run that changes axis 0 or 1 returns an error");
  for (const int k : {0, 1}) {
    node.scope->Demand(Eq(given[k], unchanged[k]));
    given[k] = unchanged[k];
  }
  return given;
}

std::vector<ResizedAxis> AxesByScales(const OnnxNode& node, const Ints& axes, const Exprs& scales) {
  if (scales.size() != axes.size()) Invalid("there must be a scale for each of ", axes.size(), " axes");
  std::vector<ResizedAxis> resized;
  for (size_t k = 0; k < axes.size(); ++k) {
    const Expr scale = Real(scales[k]);
    if (Proven(!(scale > 0))) Invalid("the scales must be positive");
    node.scope->Demand(scale > 0);
    const Expr input = node[0].dim(axes[k]);
    resized.push_back({axes[k], input, ScaledSize(node, axes[k], scale), scale, Real(input) * scale});
  }
  return resized;
}

std::vector<ResizedAxis> AxesBySizes(Value x, const Ints& axes, const Shape& sizes, std::string_view policy) {
  if (sizes.size() != axes.size()) Invalid("there must be a size for each of ", axes.size(), " axes");
  std::vector<ResizedAxis> resized;
  Expr common;
  for (size_t k = 0; k < axes.size(); ++k) {
    const Expr input = x.dim(axes[k]);
    const int64_t factor = sizes[k].range().max / std::max<int64_t>(input.range().max, 1);
    const Expr scale = sizes[k] == input * factor ? Real(factor) : Real(sizes[k]) / Real(input);
    resized.push_back({axes[k], input, sizes[k], scale, Real(sizes[k])});
    common = k == 0 ? scale : Binary(policy == "not_larger" ? Op::kMin : Op::kMax, common, scale);
  }
  if (policy == "stretch") return resized;
  for (ResizedAxis& a : resized) {
    a.scale = common;
    a.length = common * Real(a.input);
    const Expr size = ToIndex(Floor(a.length + 0.5));
    if (size.range().max >= kIndexLimit && policy != "not_larger")
      Unsupported("nothing bounds the resized shape");
    const int64_t bound = policy == "not_larger" ? a.output.range().max : size.range().max;
    a.output = size.AsInt() ? size : RunTimeSize(size, {0, bound});
  }
  return resized;
}

// An empty tensor stands for an input that was left out.
bool Given(const OnnxNode& node, size_t k) { return node.Has(k) && Product(node[k].shape()).AsInt() != 0; }

std::vector<ResizedAxis> ReadAxes(const OnnxNode& node) {
  const Value x = node[0];
  const Ints axes = NormalAxes(node.IntList("axes", Iota(0, x.rank())), x.rank());
  if (node.version < 9) {
    const Floats scales = node.FloatList("scales");
    return AxesByScales(node, axes, Exprs(scales.begin(), scales.end()));
  }
  const std::string policy =
      node.Choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  const size_t scales = node.version < 11 ? 1 : 2;
  if (Given(node, scales) == Given(node, 3)) Invalid("either the scales or the sizes must be given");
  if (Given(node, scales)) {
    const Exprs given = Elements(Cast(DType::kF32, node[scales]), "the scales");
    return AxesByScales(node, axes, KeepingLeadingAxes(node, given, Exprs(x.rank(), Real(1))));
  }
  Shape sizes = KeepingLeadingAxes(node, IndexElements(node[3], "the sizes"), x.shape());
  for (Expr& size : sizes) size = AsDimension(node, size, "the sizes");
  return AxesBySizes(x, axes, sizes, policy);
}

Value Extrapolated(Value y, const Method& method, const std::vector<ResizedAxis>& axes) {
  return Compute(y.shape(), [&](const Indices& i) {
    Expr inside = Bool(true);
    for (const ResizedAxis& a : axes) {
      const Expr source = Source(method, a, i[a.axis]);
      inside = inside && source >= 0 && source <= Real(a.input - 1);
    }
    return Select(inside, y(i), Const(y.dtype(), method.extrapolation));
  });
}

Outputs Resize(const OnnxNode& node) {
  const Method method = ReadMethod(node);
  std::vector<ResizedAxis> axes = ReadAxes(node);
  if (method.Crops() && Given(node, 1)) {
    const Value region = RequireShape(ExpectFloat(node[1]), {2 * axes.size()}, "the region of interest");
    for (size_t k = 0; k < axes.size(); ++k) {
      axes[k].crop_start = Real(region(k));
      axes[k].crop_end = Real(region(axes.size() + k));
    }
  }
  std::erase_if(axes, [](const ResizedAxis& a) {
    return a.Factor() == 1 && a.crop_start == Real(0) && a.crop_end == Real(1);
  });
  const DType type = node[0].dtype();
  const bool blends = method.mode != "nearest";
  Value y = blends && type != DType::kF64 ? Cast(DType::kF32, ExpectNumber(node[0])) : node[0];
  // The pass along the last axis is the one that gathers single elements, so it should see the fewest rows:
  // it comes after the axes that shrink, and before those that grow.
  std::ranges::sort(axes, std::greater(), [&](const ResizedAxis& a) {
    const bool shrinks = a.output.range().max < a.input.range().max && a.axis + 1 < y.rank();
    return std::pair(shrinks, a.axis);
  });
  for (const ResizedAxis& a : axes) {
    y = Require(y, a.input > 0 || Eq(a.output, 0), "an empty axis cannot grow");
    y = blends ? Interpolated(y, method, a) : Nearest(y, method, a);
  }
  if (method.Crops()) y = Extrapolated(y, method, axes);
  return Cast(type, blends && IsInteger(type) ? Map(y, Round) : y);
}

}  // namespace

Operators ResizeOperators() { return {{"Resize", 10, Resize}, {"Upsample", 7, Resize}}; }

}  // namespace onnxcc
