// The length of the transform decides its algorithm:
//
//   constant, with small prime factors     Stockham's, in stages of mixed radix
//   constant, with a large prime factor    Bluestein's, on Stockham's for a power of two
//   known only to the run                  Bluestein's, on Pease's for a power of two
//   the same, but short or to save RAM     the quadratic definition
//
// Stockham's algorithm needs no reordering. Between its stages the state is [signals, part, m, l]: frequency
// l of the transform of every m-th sample, where part 0 is real and part 1 imaginary. A stage of radix r
// multiplies by twiddle factors and then by the matrix of the r-point transform. It runs on the kernels for
// matrix products, so large radices pay.
#include "ops/signal/fourier.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

#include "ops/algebra.h"

namespace onnxcc {
namespace {

constexpr int64_t kMostMergedRadix = 16;
constexpr int64_t kMostDirectPrime = 127;  // Past it, Bluestein's two long transforms cost less.
constexpr int64_t kMostDirectPoints = 32;  // Of a length that only the run knows.
constexpr int64_t kMostPoints = 1 << 24;

// The prime factors of `n`, merged into few radices of similar size. The largest comes first.
Ints Radices(int64_t n) {
  Ints radices;
  for (int64_t prime = 2; n > 1; ++prime) {
    for (; n % prime == 0; n /= prime) radices.push_back(prime);
  }
  while (radices.size() > 1 && radices[0] * radices[1] <= kMostMergedRadix) {
    radices[1] *= radices[0];
    radices.erase(radices.begin());
    std::ranges::sort(radices);
  }
  std::ranges::reverse(radices);
  return radices;
}

// The constant [2, rows, columns] of exp(turn * 2 pi i * steps(row, column) / period).
Value Roots(DType type, Turn turn, int64_t period, int64_t rows, int64_t columns,
            const std::function<int64_t(int64_t, int64_t)>& steps) {
  const int64_t count = rows * columns;
  std::vector<double> parts(2 * count);
  for (int64_t k = 0; k < count; ++k) {
    const int64_t step = steps(k / columns, k % columns) % period;
    const double angle = 2 * std::numbers::pi * static_cast<double>(step) / static_cast<double>(period);
    // Right angles are exact, so that a constant signal leaks nothing.
    const auto exact = [&](double x) { return 4 * step % period == 0 ? std::round(x) : x; };
    parts[k] = exact(std::cos(angle));
    parts[count + k] = exact(std::sin(angle)) * static_cast<int>(turn);
  }
  return Constant(Tensor::FromDoubles(type, {2, rows, columns}, parts));
}

using Complex = std::function<Expr(const Expr& part)>;

// The real (0) or imaginary (1) part of a * b.
Expr ProductPart(const Expr& part, const Complex& a, const Complex& b) {
  const Expr across = a(1 - part) * b(1);
  return a(part) * b(0) + Select(Eq(part, 0), -across, across);
}

// What part `from` of a number adds to part `to` of its product with `factor`.
Expr AsMatrix(const Expr& to, const Expr& from, const Complex& factor) {
  return Select(Eq(to, from), factor(0), Select(Eq(to, 0), -factor(1), factor(1)));
}

Value Stage(Value x, int64_t radix, Turn turn) {
  const Expr signals = x.dim(0);
  const Expr parts = x.dim(1);
  const Expr left = x.dim(2) / radix;
  const int64_t done = *x.dim(3).AsInt();
  Value split = Reshape(x, {signals, parts, radix, left, done});
  if (done > 1) {
    const Value twiddles = Roots(x.dtype(), turn, radix * done, radix, done, std::multiplies());
    split = Compute(split.shape(), [&](const Indices& i) {
      return ProductPart(
          i[1], [&](const Expr& part) { return split(With(i, 1, part)); },
          [&](const Expr& part) { return twiddles(part, i[2], i[4]); });
    });
  }
  const Value roots = Roots(x.dtype(), turn, radix, radix, radix, std::multiplies());
  const Value matrix = Compute({2, radix, parts, radix}, [&](const Indices& i) {
    return AsMatrix(i[0], i[2], [&](const Expr& part) { return roots(part, i[1], i[3]); });
  });
  const Value merged =
      Sum({signals, 2, left, radix, done}, {parts, radix}, [&](const Indices& i, const Indices& r) {
        return split(i[0], r[0], r[1], i[2], i[4]) * matrix(i[1], i[3], r[0], r[1]);
      });
  return Reshape(merged, {signals, 2, left, radix * done});
}

// The first `count` elements of each signal times those of `factor`, [1, 2, n]. Both continue with zeros.
Value Modulated(Value x, Value factor, const Expr& count) {
  return Compute({x.dim(0), 2, count}, [&](const Indices& i) {
    return ProductPart(
        i[1], [&](const Expr& part) { return x(i[0], part, i[2]); },
        [&](const Expr& part) { return factor(0, part, i[2]); });
  });
}

// As jk = (j^2 + k^2 - (k - j)^2) / 2, the transform is a convolution with a chirp, which may be padded to a
// power of two.
Value Bluestein(Value x, int64_t n, Turn turn) {
  const auto padded = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(2 * n - 1)));
  const Value chirp =
      Reshape(Roots(x.dtype(), turn, 2 * n, 1, n, [](int64_t, int64_t k) { return k * k; }), {1, 2, n});
  const Value kernel = Compute({1, 2, padded}, [&](const Indices& i) {
    const Expr element = chirp(0, i[1], Min(i[2], padded - i[2])) / padded;
    return Select(Eq(i[1], 0), element, -element);
  });
  const Value spectrum = Fourier(Modulated(x, chirp, padded), Turn::kForward);
  const Value product = Modulated(spectrum, Fourier(kernel, Turn::kForward), padded);
  return Modulated(Fourier(product, Turn::kBackward), chirp, n);
}

// exp(turn * pi i * numerator / denominator) as [2, count]. The run computes it, so its integers must be
// exact.
Value Turns(DType type, Turn turn, const Expr& count, const std::function<Expr(const Expr&)>& numerator,
            const Expr& denominator) {
  const Value angles = Compute({count}, [&](const Indices& i) {
    return Cast(type, numerator(i[0])) / Cast(type, denominator) *
           (std::numbers::pi * static_cast<int>(turn));
  });
  const auto part = [&](Op op) {
    return Unsqueeze(Map(angles, [&](const Expr& e) { return Unary(op, e); }), {0});
  };
  return Concat({part(Op::kCos), part(Op::kSin)}, 0);
}

// The factors of the butterflies in one stage of Pease's algorithm, in which 2^stage neighbours share one.
Value PeaseTwiddles(DType type, Turn turn, const Expr& half, const Expr& stage) {
  const Expr shared = ShiftLeft(Const(DType::kI32, 1), Cast(DType::kI32, stage));
  return Turns(
      type, turn, half, [&](const Expr& k) { return Cast(DType::kI32, k) & -shared; }, half);
}

// Pease's algorithm for [signals, 2, 2 * half] points, a power of two that only the run knows. Every stage
// has the same addresses, so one loop serves all sizes. It leaves the frequencies in bit-reversed order.
Value ScrambledSpectrum(Value x, const Expr& half, const Expr& stages) {
  return Loop(stages, {x}, [&](const Expr& stage, const Values& carried) {
    const Value twiddles = PeaseTwiddles(x.dtype(), Turn::kForward, half, stage);
    const Value pairs = Compute({x.dim(0), 2, half, 2}, [&](const Indices& i) {
      const auto at = [&](const Expr& part, int side) { return carried[0](i[0], part, side * half + i[2]); };
      const Complex difference = [&](const Expr& part) { return at(part, 0) - at(part, 1); };
      return Select(Eq(i[3], 0), at(i[1], 0) + at(i[1], 1),
                    ProductPart(i[1], difference, [&](const Expr& part) { return twiddles(part, i[2]); }));
    });
    return Values{Reshape(pairs, x.shape())};
  })[0];
}

// Undoes those stages from the last to the first, which multiplies the signal by its length.
Value FromScrambledSpectrum(Value x, const Expr& half, const Expr& stages) {
  return Loop(stages, {x}, [&](const Expr& trip, const Values& carried) {
    const Value twiddles = PeaseTwiddles(x.dtype(), Turn::kBackward, half, stages - 1 - trip);
    const Value halves = Compute({x.dim(0), 2, 2, half}, [&](const Indices& i) {
      const Complex odd = [&](const Expr& part) { return carried[0](i[0], part, 2 * i[3] + 1); };
      const Expr turned = ProductPart(i[1], odd, [&](const Expr& part) { return twiddles(part, i[3]); });
      return carried[0](i[0], i[1], 2 * i[3]) + Select(Eq(i[2], 0), turned, -turned);
    });
    return Values{Reshape(halves, x.shape())};
  })[0];
}

// Bluestein's algorithm for a length that only the run knows. The convolution needs its spectra in no
// particular order. Its kernel goes through the first transform as one more signal.
Value RunTimeBluestein(Value x, Turn turn) {
  const Expr signals = x.dim(0);
  const Expr n = x.dim(2);
  Expr stages = 1;
  Expr half = 1;
  int64_t most = 1;
  for (; most < n.range().max; most *= 2) {
    stages = stages + Select(n > most, 1, 0);
    half = half + Select(n > most, most, 0);
  }
  half = RunTimeSize(half, {1, most}, "half");
  // The square is reduced to between -n and n, where the angle is most precise.
  const Value chirp = Turns(
      x.dtype(), turn, n, [&](const Expr& k) { return (k * k + n) % Max(2 * n, 1) - n; }, n);
  const Value factor = Unsqueeze(chirp, {0});
  const Value kernel = Compute({1, 2, 2 * half}, [&](const Indices& i) {
    const Expr element = chirp(i[1], Min(i[2], 2 * half - i[2])) / Cast(x.dtype(), 2 * half);
    return Select(Eq(i[1], 0), element, -element);
  });
  const Value spectra = ScrambledSpectrum(Concat({Modulated(x, factor, 2 * half), kernel}, 0), half, stages);
  const Value product = Modulated(Slice(spectra, 0, 0, signals), Slice(spectra, 0, signals, 1), 2 * half);
  return Modulated(FromScrambledSpectrum(product, half, stages), factor, n);
}

// The definition, for a few points.
Value Direct(Value x, Turn turn) {
  const Expr n = x.dim(2);
  const Value roots = Compute({2, n}, [&](const Indices& i) {
    const Expr angle =
        Cast(DType::kF64, i[1]) * (2 * std::numbers::pi * static_cast<int>(turn)) / Cast(DType::kF64, n);
    return Cast(x.dtype(), Select(Eq(i[0], 0), Unary(Op::kCos, angle), Unary(Op::kSin, angle)));
  });
  return Sum({x.dim(0), 2, n}, {x.dim(1), n}, [&](const Indices& i, const Indices& r) {
    return x(i[0], r[0], r[1]) *
           AsMatrix(i[1], r[0], [&](const Expr& part) { return roots(part, i[2] * r[1] % Max(n, 1)); });
  });
}

}  // namespace

Value Fourier(Value x, Turn turn, Saving saving) {
  const std::optional<int64_t> n = x.dim(2).AsInt();
  const int64_t most = x.dim(2).range().max;
  if (!n && (most <= kMostDirectPoints || saving == Saving::kRam)) return Direct(x, turn);
  if (most > kMostPoints) Unsupported("a transform of ", most, " points is too long");
  if (!n) return RunTimeBluestein(x, turn);
  if (*n < 2) return Direct(x, turn);
  const Ints radices = Radices(*n);
  if (radices.front() > kMostDirectPrime) return Bluestein(x, *n, turn);
  Value state = Unsqueeze(x, {3});
  for (const int64_t radix : radices) state = Stage(state, radix, turn);
  return Squeeze(state, {2});
}

}  // namespace onnxcc
