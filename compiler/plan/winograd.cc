// Winograd's minimal filtering. A 3x3 convolution makes a tile of m x m outputs from (m + 2)^2 products for
// each pair of channels, where the definition takes 9 m^2. Data and weights are evaluated as polynomials at
// 0, at a few points +p and -p, and at infinity; one matrix product sums over the channels at each point;
// and the results are interpolated. The transforms choose their row by a Select on an axis, which lowering
// unrolls, so that the rows share their partial sums.
//
// Every output of a tile takes in all of the tile's data, and relies on most of it cancelling again. A NaN,
// an infinity or a huge value does not cancel, and would spoil outputs whose windows do not hold it. So the
// rows of tiles that have one are found, and their outputs are computed by the definition.
#include <algorithm>
#include <bit>
#include <cmath>

#include "analysis/fixed.h"
#include "analysis/formula.h"
#include "analysis/tabulate.h"
#include "ir/rewrite.h"
#include "plan/graph_passes.h"
#include "support/math.h"

namespace onnxcc {
namespace {

// The positive points of evaluation. One gives tiles of 2x2 outputs, and two give 4x4.
using Points = std::vector<double>;
// The elements along one row or column of a tile, by their position.
using Line = std::function<Expr(int64_t)>;

struct Form {
  Points points;
  double fewest_macs;  // Smaller layers gain too little for the larger weights and rounding errors.
};

// The speed-up that the estimate must promise.
constexpr double kLeastGain = 1.25;
// The transforms of data up to this size round by about a tenth at most.
constexpr float kLargestOrdinaryValue = 0x1p16F;
// Weights up to this size cannot make a sum of such data overflow.
constexpr double kLargestOrdinaryWeight = 0x1p64;
// With this many tiles in a row, rows of tiles are kept apart, so that they can pass through the cache.
constexpr int64_t kTilesInBand = 12;
// Runs that lie a multiple of this apart share at most four sets of a first cache.
constexpr int64_t kCollidingFloats = 256;

int64_t TileSize(const Points& points) { return 2 * std::ssize(points); }

Expr Choose(const Expr& which, const Exprs& cases) {
  Expr chosen = cases.back();
  for (int64_t k = std::ssize(cases) - 2; k >= 0; --k) chosen = Select(Eq(which, k), cases[k], chosen);
  return chosen;
}

// x^power times the product of (x^2 - p^2) over the points, with data(k) in place of x^k.
Expr Vanishing(const Line& data, const Points& points, int64_t power) {
  if (points.empty()) return data(power);
  const Points rest(points.begin() + 1, points.end());
  return Vanishing(data, rest, power) * -(points[0] * points[0]) + Vanishing(data, rest, power + 2);
}

// The rows of each transform are in the order 0, +p, -p, ..., infinity.
Expr TransformData(const Points& points, const Expr& row, const Line& data) {
  Exprs rows = {Vanishing(data, points, 0)};
  for (int64_t k = 0; k < std::ssize(points); ++k) {
    Points others = points;
    others.erase(others.begin() + k);
    for (double p : {points[k], -points[k]})
      rows.push_back(Vanishing(data, others, 1) * p + Vanishing(data, others, 2));
  }
  rows.push_back(Vanishing(data, points, 1));
  return Choose(row, rows);
}

Expr TransformProducts(const Points& points, const Expr& row, const Line& products) {
  const int64_t size = TileSize(points);
  Exprs rows;
  for (int64_t power = 0; power < size; ++power) {
    // The point 0 counts only for the lowest power, and infinity only for the highest.
    Expr sum;
    if (power == 0) sum = products(0);
    if (power == size - 1) sum = products(size + 1);
    for (int64_t k = 0; k < std::ssize(points); ++k) {
      const Expr plus = products(2 * k + 1);
      const Expr minus = products(2 * k + 2);
      const Expr term = (power % 2 ? plus - minus : plus + minus) * std::pow(points[k], power);
      sum = sum.defined() ? term + sum : term;
    }
    rows.push_back(sum);
  }
  return Choose(row, rows);
}

// The matrix [row, tap] that transforms the weights. It carries the denominators of the interpolation.
Value WeightTransform(const Points& points) {
  Points finite = {0};
  for (double p : points) finite.insert(finite.end(), {p, -p});
  std::vector<double> table;
  for (double p : finite) {
    double denominator = 1;
    for (double other : finite) denominator *= other == p ? 1 : p - other;
    table.insert(table.end(), {1 / denominator, p / denominator, p * p / denominator});
  }
  table.insert(table.end(), {0, 0, 1});
  return Constant(Tensor::FromDoubles(DType::kF64, {std::ssize(finite) + 1, 3}, table));
}

// A sum of `data * weight` in which two taps of extent 3 move the data as two of the positions do.
struct Convolution : Factors {
  Indices positions;  // The row and the column of the image.
  Indices taps;       // The axes of the window that go with those two.
  Indices inputs;     // The rest of the window.
  Indices outputs;    // The axes that only the weights use.
  Indices batch;      // The remaining axes, groups included.
};

std::optional<Convolution> AsConvolution(const Node& node) {
  const auto* op = node.As<ComputeOp>();
  const auto factors = op ? FactorsOf(*op) : std::nullopt;
  if (!factors || op->term.dtype() != DType::kF32 || !factors->weight.Is(Op::kLoad) ||
      !IsFixedFormula(factors->weight) || !StaticDims(op->window)) {
    return std::nullopt;
  }
  Convolution c{*factors};
  c.inputs = AxesUsed(c.data, WindowAxes(node));
  if (Product(ExtentsOf(c.inputs)) != Product(op->window)) return std::nullopt;
  for (const Expr& axis : Axes(node.value().shape())) {
    if (!axis.Is(Op::kAxis)) continue;
    // A tap goes with a position if the data depends only on their sum.
    const auto tap = std::ranges::find_if(c.inputs, [&](const Expr& r) {
      const Expr sum = Symbol("sum", {-kIndexLimit, kIndexLimit});
      return r.operand(0) == 3 && !Uses(c.weight, axis) && !Uses(Substitute(c.data, {axis}, {sum - r}), r);
    });
    if (tap == c.inputs.end()) {
      (Uses(c.data, axis) ? c.batch : c.outputs).push_back(axis);
      continue;
    }
    c.positions.push_back(axis);
    c.taps.push_back(*tap);
    c.inputs.erase(tap);
  }
  return c.taps.size() == 2 ? std::optional(c) : std::nullopt;
}

double Count(const Indices& axes) { return Real(MostElements(ExtentsOf(axes))); }

// The points of the fastest form, or nothing where that is the plain convolution.
std::optional<Points> ChoosePoints(const Convolution& c, const Target& target) {
  const VectorUnit& unit = target.WidestUnit();
  const double inputs = Count(c.inputs);
  const double outputs = Count(c.outputs);
  // The multiply-adds, and reading the weights once.
  const auto cycles = [&](double products, double tiles) {
    return products * inputs * outputs *
           (tiles * Count(c.batch) * unit.arithmetic_cost / unit.lanes +
            sizeof(float) * target.costs.far_byte);
  };
  if (std::min(inputs, outputs) < unit.lanes) return std::nullopt;
  std::optional<Points> best;
  double least = cycles(9, Count(c.positions)) / kLeastGain;
  // The second pair of points rounds several times less than the usual 1 and 2.
  for (const auto& [points, fewest_macs] : {Form{{1}, 1e6}, Form{{0.625, 1.5}, 8e6}}) {
    if (9 * inputs * outputs * Count(c.positions) * Count(c.batch) < fewest_macs) continue;
    const int64_t size = TileSize(points);
    const auto products = Real((size + 2) * (size + 2));
    double tiles = 1;
    for (const Expr& extent : ExtentsOf(c.positions)) tiles *= Real(CeilDiv(extent.range().max, size));
    const double transformed = products * tiles * Count(c.batch) * (inputs + outputs);
    const bool near = transformed * sizeof(float) <= Real(target.l2_bytes);
    const double cost =
        cycles(products, tiles) +
        transformed / unit.lanes * (near ? target.costs.near_transform : target.costs.far_transform);
    if (cost < least) {
      least = cost;
      best = points;
    }
  }
  return best;
}

// The transformed weight at the point `at`. Its table has the axes [row, column, the other axes of the
// weights...], and is computed in f64.
Expr TransformWeights(const Convolution& c, const Points& points, const Indices& at) {
  const Value table = WeightTransform(points);
  Expr weight = Cast(DType::kF64, c.weight);
  for (int k = 0; k < 2; ++k) {
    Expr sum = Const(DType::kF64, 0);
    for (int tap = 0; tap < 3; ++tap) sum = sum + table(at[k], tap) * Substitute(weight, {c.taps[k]}, {tap});
    if (k == 1) sum = Cast(DType::kF32, sum);
    weight =
        Tabulate(sum, Joined(Part(at, 0, k + 1),
                             AxesUsed(sum, Joined(Joined(c.taps, c.batch), Joined(c.outputs, c.inputs)))));
  }
  return weight;
}

// The data at a place of the image. The last tile may hang over its edge, and what it finds there would
// cancel only approximately, so that must be zero.
Expr DataAt(const Convolution& c, const Indices& at, int64_t size) {
  Expr inside = Bool(true);
  for (int k = 0; k < 2; ++k) {
    // Mostly the input ends where the last window does, and then its own padding gives the zeros.
    const Expr edge = c.positions[k].operand(0) + 2;
    for (int64_t beyond = 0; beyond < size - 1 && !Proven(at[k] < edge + beyond); ++beyond) {
      if (Substitute(c.data, {c.positions[k], c.taps[k]}, {edge + beyond, 0}).AsDouble() != 0)
        inside = inside && at[k] < edge;
    }
  }
  return Select(inside, Substitute(c.data, Joined(c.positions, c.taps), Joined(at, {0, 0})), 0);
}

// Whether the data under the row of tiles `band` hold a NaN or a huge value. The encodings of magnitudes are
// ordered like the magnitudes, with NaN last, and comparing them is safe from -ffast-math.
Expr Exceptional(const Convolution& c, const Expr& band, int64_t size) {
  const Expr row = Axis(kSpareAxes + 5, band.Is(Op::kAxis) ? band.operand(0) * size + 2 : size + 2);
  // Without the padding at its ends, a row is one run of memory.
  const auto is_padding = [&](const Expr& x) { return DataAt(c, {row, x}, size).AsDouble() == 0; };
  const Expr width = c.positions[1].operand(0) + 2;
  const int64_t first = is_padding(0) ? 1 : 0;
  const Expr x = Axis(kSpareAxes + 6, width - first - (is_padding(width - 1) ? 1 : 0));
  const Expr magnitude = Bitcast(DType::kI32, DataAt(c, {row, first + x}, size)) & INT32_MAX;
  const Indices rows = Joined(c.batch, {row});
  const Indices window = Joined({x}, c.inputs);
  const Expr term = Substitute(magnitude, Joined(rows, window), Axes(ExtentsOf(Joined(rows, window))));
  const Expr huge = Accumulator(DType::kI32) > std::bit_cast<int32_t>(kLargestOrdinaryValue);
  const Value huge_rows = Compute(ExtentsOf(rows), {huge, term, ExtentsOf(window), Reducer::kMax});
  Expr any = Bool(false);
  for (int64_t y = 0; y < size + 2; ++y) any = any || huge_rows(Joined(c.batch, {band * size + y}));
  return any;
}

// Whether each row of tiles goes through the transforms and the products on its own. Its data then stays in
// the cache, but it reads all the weights. Where those do not stay there too, they must not outweigh that
// data.
bool WorksInBands(const Convolution& c, const Points& points, const Target& target) {
  const int64_t size = TileSize(points);
  const int64_t tiles = CeilDiv(c.positions[1].range().max + 1, size);
  const double weights = Count(c.inputs) * Count(c.outputs);
  const double written_and_read = 2 * Real(tiles) * (Count(c.inputs) + Count(c.outputs));
  const bool weights_are_cached =
      Real((size + 2) * (size + 2)) * weights * sizeof(float) <= Real(target.l2_bytes);
  return tiles >= kTilesInBand && (weights_are_cached || weights <= written_and_read);
}

// The axes of the transformed data and of the products.
struct TileLayout {
  Indices point;    // The row and the column within a transformed tile.
  Indices tile;     // The row and the column of that tile in the image.
  bool in_bands;    // See WorksInBands().
  Indices leading;  // Those four and the batch, in the order of memory. The channels follow.
};

TileLayout LayOutTiles(const Convolution& c, const Points& points, const Target& target) {
  const int64_t size = TileSize(points);
  const Shape image = ExtentsOf(c.positions);
  const Indices point = Axes({size + 2, size + 2}, kSpareAxes);
  const Indices tile = Axes({CeilDiv(image[0], size), CeilDiv(image[1], size)}, kSpareAxes + 2);
  const bool in_bands = WorksInBands(c, points, target);
  const Indices leading = in_bands ? Joined(Joined(c.batch, {tile[0]}), Joined(point, {tile[1]}))
                                   : Joined(point, Joined(c.batch, tile));
  return {point, tile, in_bands, leading};
}

// A load from a new tensor that holds the transform of every tile of the data.
Expr TransformedImage(const Convolution& c, const Points& points, const TileLayout& tiles) {
  const int64_t size = TileSize(points);
  const Indices& tile = tiles.tile;
  const Expr transformed = TransformData(points, tiles.point[1], [&](int64_t x) {
    return TransformData(points, tiles.point[0], [&](int64_t y) {
      return DataAt(c, {tile[0] * size + y, tile[1] * size + x}, size);
    });
  });
  // All points are written at once. A spare tile keeps them from meeting in a few sets of the cache.
  const Expr in_row = ExtentsOf(tile)[1];
  const bool collide = tiles.in_bands && in_row * Product(ExtentsOf(c.inputs)) % kCollidingFloats == 0;
  const Expr stored = collide ? Axis(kSpareAxes + 4, in_row + 1) : tile[1];
  Indices layout = Joined(tiles.leading, c.inputs);
  std::ranges::replace(layout, tile[1], stored);
  return Substitute(Tabulate(Substitute(transformed, {tile[1]}, {stored}), layout), {stored}, {tile[1]});
}

// The convolution as three tensors: the transformed data, the products at each point, and the result.
Value Filter(const Node& node, const Convolution& c, const Points& points, const Target& target) {
  const int64_t size = TileSize(points);
  const TileLayout tiles = LayOutTiles(c, points, target);
  const Indices& point = tiles.point;
  const Indices& tile = tiles.tile;
  const Expr data = TransformedImage(c, points, tiles);
  const Expr term = data * TransformWeights(c, points, point);
  const Indices axes = Joined(tiles.leading, c.outputs);
  const Expr products = Sum(ExtentsOf(axes), ExtentsOf(c.inputs), [&](const Indices& i, const Indices& r) {
    return Substitute(term, Joined(axes, c.inputs), Joined(i, r));
  })(axes);
  const Expr sum = TransformProducts(points, c.positions[1] % size, [&](int64_t x) {
    return TransformProducts(points, c.positions[0] % size, [&](int64_t y) {
      return Substitute(products, Joined(point, tile), {y, x, c.positions[0] / size, c.positions[1] / size});
    });
  });
  const Expr direct = Substitute(Exceptional(c, tile[0], size), {tile[0]}, {c.positions[0] / size});
  ComputeOp op = *node.As<ComputeOp>();
  op.result =
      Substitute(op.result, {Accumulator(DType::kF32)}, {Select(direct, Accumulator(DType::kF32), sum)});
  return Compute(node.value().shape(), op);
}

bool HasOrdinaryWeights(const Convolution& c) {
  const Tensor* weights = ConstantOf(c.weight.tensor());
  for (int64_t k = 0; weights && k < weights->size(); ++k) {
    if (!(std::abs(weights->Double(k)) <= kLargestOrdinaryWeight)) return false;
  }
  return true;
}

}  // namespace

Graph ApplyWinograd(const Graph& graph, const Target& target, Tilings& tilings) {
  if (!target.HasVectors() || !target.HasL2Cache()) return graph;
  return Rewrite(graph, [&](const Node& node, const Node&) -> std::optional<Values> {
    const std::optional<Convolution> convolution = AsConvolution(node);
    const std::optional<Points> points = convolution ? ChoosePoints(*convolution, target) : std::nullopt;
    if (!points || !HasOrdinaryWeights(*convolution)) return std::nullopt;
    const Value filtered = Filter(node, *convolution, *points, target);
    tilings.Set(*filtered.node, {.rare = true});
    return Values{filtered};
  });
}

}  // namespace onnxcc
