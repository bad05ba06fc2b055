// Stockham's algorithm, which needs no reordering. Between stages the state is [signals, part, m, l]:
// frequency l of the transform of every m-th sample. A stage of radix r multiplies by twiddle factors and
// then by the matrix of the r-point transform, so it runs on the kernels for matrix products, and radices are
// large.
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
Value Modulated(Value x, Value factor, int64_t count) {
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

// The definition, for a length that only the run knows.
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

Value Fourier(Value x, Turn turn) {
  const std::optional<int64_t> n = x.dim(2).AsInt();
  if (!n || *n < 2) return Direct(x, turn);
  if (*n > kMostPoints) Unsupported("a transform of ", *n, " points is too long");
  const Ints radices = Radices(*n);
  if (radices.front() > kMostDirectPrime) return Bluestein(x, *n, turn);
  Value state = Unsqueeze(x, {3});
  for (const int64_t radix : radices) state = Stage(state, radix, turn);
  return Squeeze(state, {2});
}

}  // namespace onnxcc
