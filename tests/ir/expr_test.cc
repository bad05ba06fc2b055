#include "ir/expr.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <random>

#include "ir/builder.h"
#include "ir/polynomial.h"
#include "ir/text.h"
#include "support/error.h"

namespace onnxcc {
namespace {

TEST(Expr, IndicesHaveOneNormalForm) {
  const Expr n = Symbol("n", {1, 64});
  const Expr i = Axis(0, n);
  const Expr j = Axis(1, 8);
  EXPECT_EQ((i + j) * 2 - j, j + i + i);
  EXPECT_EQ((i * 8 + j) / 8, i);
  EXPECT_EQ((i * 8 + j) % 8, j);
  EXPECT_EQ(i / 4 * 4 + i % 4, i);
  EXPECT_EQ((j * n + i) / n, j);
  EXPECT_TRUE(Proven(i < n));
  EXPECT_FALSE(Proven(i + 1 < n));
}

TEST(Expr, SizesHaveShortForms) {
  const Expr n = Symbol("n", {1, 64});
  EXPECT_EQ(n + (4 - n % 4) % 4, CeilDiv(n, 4) * 4);
  EXPECT_EQ(n - n % 4, n / 4 * 4);
  EXPECT_EQ(Max((Max(n - 2, 0) - 3) / 2 + 1, 0), Max((n - 3) / 2, 0));
  EXPECT_EQ(Min(n, 2) + Max(n - 2, 0), n);
  EXPECT_TRUE(Proven(n / 3 <= n / 2));
  EXPECT_TRUE(Proven(CeilDiv(n, 4) * 4 >= n));
  EXPECT_TRUE(Proven(Ne(n / 2 * 2, 1)));
  EXPECT_TRUE(Proven(Axis(0, Max(n - 2, 0)) + 2 < n));
}

// Builds random formulas of one size with the operations that exporters use, and tries each at every size.
TEST(Expr, SimplifyingSizesKeepsTheirValues) {
  constexpr int64_t kBound = 20;
  const Expr n = Symbol("n", {0, kBound});
  std::mt19937 random;  // NOLINT(cert-msc32-c,cert-msc51-cpp): the test must repeat.
  const auto below = [&](size_t end) { return static_cast<int64_t>(random() % end); };
  for (int round = 0; round < 300; ++round) {
    // Each formula, followed by its values.
    std::vector<Exprs> pool = {Joined({n}, ToShape(Iota(0, kBound + 1)))};
    for (int step = 0; step < 8; ++step) {
      using enum Op;
      const Op op = std::array{kAdd, kSub, kSub, kMul, kDiv, kMod, kMin, kMax}[below(8)];
      const bool scales = op == kMul || op == kDiv || op == kMod;
      Exprs a = pool[below(pool.size())];
      const Exprs b = scales || below(2) == 0 ? Exprs(a.size(), below(7) - 2) : pool[below(pool.size())];
      for (size_t k = 0; k < a.size(); ++k) a[k] = Binary(op, a[k], b[k]);
      for (int64_t size = 0; size <= kBound; ++size)
        ASSERT_EQ(Substitute(a[0], {n}, {size}), a[size + 1]) << a[0];
      pool.push_back(a);
    }
  }
}

TEST(Expr, FloatsKeepTheirSpecialValues) {
  const Expr x = Accumulator(DType::kF32);
  EXPECT_NE(x + 0.0, x);  // Not for -0.
  EXPECT_FALSE((x * 0.0).Is(Op::kConst));
  EXPECT_FALSE((x - x).Is(Op::kConst));  // NOLINT(misc-redundant-expression)
  EXPECT_FALSE(Proven(Eq(x, x)));
  EXPECT_NE(Expr(0.0), Expr(-0.0));
  EXPECT_EQ(x * 1.0, x);
}

TEST(Expr, PrintsSharedPartsOnce) {
  Expr e = Accumulator(DType::kF32);
  for (int k = 0; k < 100; ++k) e = e * Exp(e);
  EXPECT_LT(Cat(e).size(), 3000);
  EXPECT_EQ(Cat((Axis(0, 9) * 2 - 3) % 5), "(i0 * 2 + 2) % 5");
}

TEST(Expr, ConjunctsEntersSharedPartsOnce) {
  const Expr p = Axis(0, 9) < 3;
  const Expr q = Axis(1, 9) < 4;
  const Expr r = Axis(2, 9) < 5;
  Expr all = p;
  for (int k = 0; k < 60; ++k) all = (all && q) && (all && r);
  EXPECT_EQ(Conjuncts(all), (Exprs{p, q, r}));
}

// Builds random expressions, and beside each its values at some points, computed without simplifying.
class RandomExpressions {
 public:
  static constexpr size_t kPoints = 24;
  using Row = std::array<Scalar, kPoints>;
  struct Sample {
    Expr e;
    Row values;
  };

  explicit RandomExpressions(unsigned seed) : random_(seed) {
    const Sample n = Variable(Symbol("n", {1, 9}), [&](size_t) { return 1 + Below(9); });
    shape_ = {n.e, 4, 12, 7};
    Variable(Axis(0, n.e), [&](size_t k) { return Below(n.values[k]); });
    for (int axis = 1; axis < 4; ++axis) {
      Variable(Axis(axis, shape_[axis]), [&](size_t) { return Below(shape_[axis].payload()); });
    }
    for (const DType type : kTypes) {
      if (type == DType::kIndex) continue;
      Variable(Parameter({type, {}})(Indices{}), [&](size_t) { return Awkward(type); });
    }
  }

  const Shape& shape() const { return shape_; }
  DType AnyType() { return Pick(kTypes); }

  Sample Make(DType type, int depth) {
    if (depth == 0 || Below(8) == 0) return Leaf(type);
    const int64_t choice = Below(type == DType::kIndex ? 30 : 10);
    if (choice == 0) {
      const std::array x = {Make(DType::kBool, depth - 1), Make(type, depth - 1), Make(type, depth - 1)};
      return Applied(Op::kSelect, Select(x[0].e, x[1].e, x[2].e), x);
    }
    if (choice == 1 || (type != DType::kIndex && choice < 4)) {
      const Sample x = Make(Below(2) == 0 ? DType::kIndex : AnyType(), depth - 1);
      return Applied(Op::kCast, Cast(type, x.e), std::array{x});
    }
    if (choice == 4) {
      const Op op = type == DType::kBool ? Op::kNot : Pick(std::array{Op::kNeg, Op::kAbs});
      const Sample x = Make(type, depth - 1);
      return Applied(op, Unary(op, x.e), std::array{x});
    }
    return MakeBinary(type, depth);
  }

  // The values of a simplified expression.
  Row ValuesOf(const Expr& root) {
    std::map<const ExprNode*, Row> rows;
    for (const Sample& variable : variables_) rows[variable.e.node()] = variable.values;
    for (const Expr& e : Subexpressions({root})) {
      if (rows.contains(e.node())) continue;
      std::vector<const Scalar*> operands;
      for (const Expr& operand : e.operands()) operands.push_back(rows.at(operand.node()).data());
      Row& row = rows[e.node()];
      row.fill(e.payload());
      if (!e.Is(Op::kConst)) Apply(e.op(), e.operand(0).dtype(), e.dtype(), operands, row);
    }
    return rows.at(root.node());
  }

 private:
  static constexpr std::array kTypes = {DType::kIndex, DType::kBool, DType::kU8,  DType::kI8,  DType::kI32,
                                        DType::kU32,   DType::kI64,  DType::kU64, DType::kF32, DType::kF64};

  int64_t Below(int64_t limit) { return static_cast<int64_t>(random_() % limit); }

  template <typename T, size_t N>
  T Pick(const std::array<T, N>& options) {
    return options[Below(N)];
  }

  Scalar Awkward(DType type) {
    if (type == DType::kIndex) return Pick(std::array{-7, -2, -1, 0, 1, 2, 2, 3, 4, 4, 6, 8, 12, 28});
    constexpr double kInfinity = INFINITY;
    return FromDouble(Pick(std::array{0.0, -0.0, 1.0, -1.0, 2.0, 2.5, 7.0, -3.0, 31.0, 200.0, 1e10, kInfinity,
                                      -kInfinity, std::nan("")}),
                      type);
  }

  template <typename Draw>
  Sample Variable(const Expr& e, Draw draw) {
    Sample sample{e};
    for (size_t k = 0; k < kPoints; ++k) sample.values[k] = draw(k);
    return variables_.emplace_back(sample);
  }

  static Sample Fixed(DType type, Scalar value) {
    Sample sample{ConstBits(type, value)};
    sample.values.fill(value);
    return sample;
  }

  Sample Leaf(DType type) {
    if (Below(3) == 0) return Fixed(type, Awkward(type));
    while (true) {
      const Sample& variable = variables_[Below(std::ssize(variables_))];
      if (variable.e.dtype() == type) return variable;
    }
  }

  Op BinaryOp(DType type) {
    using enum Op;
    if (type == DType::kBool) return Pick(std::array{kAnd, kOr, kXor, kEq, kLt, kLt, kLe, kLe});
    if (type == DType::kIndex || IsFloat(type) || Below(3) > 0) {
      return Pick(std::array{kAdd, kAdd, kAdd, kSub, kMul, kMul, kDiv, kDiv, kMod, kMod, kMin, kMax});
    }
    return Pick(std::array{kAnd, kOr, kXor, kShiftLeft, kShiftRight, type == DType::kI32 ? kMulHigh : kAnd});
  }

  Sample MakeBinary(DType type, int depth) {
    const Op op = BinaryOp(type);
    if (op >= Op::kEq) type = Below(2) == 0 ? DType::kIndex : AnyType();
    std::array x = {Make(type, depth - 1), Make(type, depth - 1)};
    const bool divides = op == Op::kDiv || op == Op::kMod;
    if (type == DType::kIndex && (divides || op == Op::kMul)) {
      // Indices never overflow, so a factor that came from the data stays out.
      const auto small = [](const Sample& s) { return Interval{-999, 999}.Contains(s.e.range()); };
      if (Below(3) > 0 || !small(x[0]) || !small(x[1])) x[1] = Fixed(type, Awkward(type));
    }
    // A position divided by a size of zero belongs to an empty tensor, and is never computed.
    if (divides && x[1].e.Contains(Op::kAxis) && std::ranges::count(x[1].values, 0) > 0) return x[0];
    if (divides && x[1].e.Contains(Op::kSymbol) && std::ranges::count(x[1].values, 0) > 0) return x[0];
    return Applied(op, Binary(op, x[0].e, x[1].e), x);
  }

  template <size_t N>
  static Sample Applied(Op op, const Expr& e, const std::array<Sample, N>& operands) {
    std::vector<const Scalar*> rows;
    for (const Sample& operand : operands) rows.push_back(operand.values.data());
    Sample sample{e, operands[0].values};
    if (op != Op::kCast || e.dtype() != operands[0].e.dtype()) {
      Apply(op, operands[0].e.dtype(), e.dtype(), rows, sample.values);
    }
    return sample;
  }

  std::mt19937 random_;
  Shape shape_;
  std::vector<Sample> variables_;
};

TEST(Expr, SimplifyingKeepsValuesAndRangesHoldThem) {
  for (unsigned seed = 0; seed < 60; ++seed) {
    const GraphBuilder builder;
    RandomExpressions random(seed);
    for (int round = 0; round < 200; ++round) {
      const DType type = round % 3 == 0 ? DType::kIndex : round % 3 == 1 ? DType::kBool : random.AnyType();
      const auto [e, want] = random.Make(type, 1 + round % 5);
      const RandomExpressions::Row got = random.ValuesOf(e);
      for (size_t k = 0; k < want.size(); ++k) {
        if (std::isnan(ToDouble(got[k], type)) && std::isnan(ToDouble(want[k], type))) continue;
        ASSERT_EQ(got[k], want[k]) << e << ", seed " << seed << ", round " << round;
        ASSERT_TRUE(IsFloat(type) || e.range().Contains({want[k], want[k]})) << e << " is " << want[k];
      }
    }
  }
}

TEST(Expr, ReadsBackFromText) {
  for (unsigned seed = 0; seed < 1000; ++seed) {
    const GraphBuilder builder;
    RandomExpressions random(seed);
    const Expr e = random.Make(random.AnyType(), 4).e;
    const std::string text = Print(builder.Finish({Compute(random.shape(), ComputeOp{e})}));
    ASSERT_EQ(Print(Parse(text)), text);
  }
}

}  // namespace
}  // namespace onnxcc
