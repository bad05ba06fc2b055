// Testing a pass with IR text: the graph before, the graph after, and equal results in the evaluator.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <random>
#include <string_view>
#include <vector>

#include "ir/evaluate.h"
#include "ir/shape.h"
#include "ir/text.h"
#include "ir/verify.h"

namespace onnxcc {

using PassUnderTest = std::function<Graph(const Graph&)>;

// How far an element may move. Nothing, unless the pass reassociates or rounds differently.
struct Slack {
  double relative = 0;  // Of the largest magnitude in a float tensor.
  int64_t steps = 0;    // Of an integer.
};

// Floats lie in [-2, 2]. Bytes take any value, and wider integers are small enough to serve as indices.
inline Tensor SeededTensor(DType type, const Ints& dims, std::mt19937& random) {
  const Interval range = Bits(type) <= 8 ? RangeOf(type) : Interval{IsSigned(type) ? -2 : 0, 5};
  Tensor tensor(type, dims);
  for (int64_t k = 0; k < tensor.size(); ++k) {
    const auto draw = static_cast<int64_t>(random());
    tensor.Set(k, IsFloat(type) ? FromDouble(static_cast<double>(draw % 4001 - 2000) / 1000, type)
                                : range.min + draw % (range.max - range.min + 1));
  }
  return tensor;
}

// Run-time sizes are drawn too, from the lower end of their range.
inline std::vector<Tensor> SeededInputs(const Graph& graph, unsigned seed) {
  std::mt19937 random(seed);
  Exprs symbols;
  Exprs sizes;
  std::vector<Tensor> inputs;
  for (const Value parameter : graph.parameters) {
    Ints dims;
    for (const Expr& dim : parameter.shape()) {
      for (const Expr& symbol : Collect(dim, Op::kSymbol)) {
        if (std::ranges::count(symbols, symbol) > 0) continue;
        const auto [least, most] = symbol.range();
        symbols.push_back(symbol);
        sizes.emplace_back(least +
                           static_cast<int64_t>(random() % (std::min<int64_t>(most - least, 16) + 1)));
      }
      dims.push_back(Substitute(dim, symbols, sizes).payload());
    }
    inputs.push_back(SeededTensor(parameter.dtype(), dims, random));
  }
  return inputs;
}

inline void ExpectSameElements(const Tensor& got, const Tensor& want, Slack slack) {
  ASSERT_EQ(got.dtype(), want.dtype());
  ASSERT_EQ(got.dims(), want.dims());
  double largest = 0;
  for (const double x : want.ToDoubles())
    largest = std::isfinite(x) ? std::max(largest, std::abs(x)) : largest;
  for (int64_t k = 0; k < want.size(); ++k) {
    if (got.At(k) == want.At(k) || (std::isnan(got.Double(k)) && std::isnan(want.Double(k)))) continue;
    ASSERT_TRUE(IsFloat(want.dtype()) || slack.steps > 0)
        << "element " << k << " is " << got.At(k) << ", not " << want.At(k);
    const double allowed =
        IsFloat(want.dtype()) ? slack.relative * largest : static_cast<double>(slack.steps);
    ASSERT_NEAR(got.Double(k), want.Double(k), allowed) << "element " << k;
  }
}

// Inputs on which `before` stops are passed over, since a pass may drop a check whose tensor is not needed.
inline void ExpectSameResults(const Graph& before, const Graph& after, Slack slack = {}) {
  constexpr int kWantedRuns = 3;
  int runs = 0;
  for (unsigned seed = 1; seed <= 50 && runs < kWantedRuns; ++seed) {
    const std::vector<Tensor> inputs = SeededInputs(before, seed);
    std::vector<Tensor> want;
    try {
      want = Evaluate(before, inputs);
    } catch (const RunFailure&) {
      continue;
    }
    const std::vector<Tensor> got = Evaluate(after, inputs);
    ASSERT_EQ(got.size(), want.size());
    for (size_t k = 0; k < want.size(); ++k) {
      SCOPED_TRACE(Cat("seed ", seed, ", result ", k));
      ExpectSameElements(got[k], want[k], slack);
    }
    ++runs;
  }
  EXPECT_GT(runs, 0) << "the graph stops on every input";
}

// Checks that the pass gives a valid graph with the same results, and returns it for a closer look.
inline Graph RunCheckedPass(const PassUnderTest& pass, std::string_view before, Slack slack = {}) {
  const Graph graph = Parse(before);
  Graph result = pass(graph);
  Verify(result);
  ExpectSameResults(graph, result, slack);
  return result;
}

// The names of tensors, the layout of the text and the origins play no part in the comparison.
inline void ExpectPass(const PassUnderTest& pass, std::string_view before, std::string_view after,
                       Slack slack = {}) {
  const auto text = [](const Graph& graph) {
    return Print(graph, {.most_elements = INT64_MAX, .origins = false});
  };
  EXPECT_EQ(text(Parse(text(RunCheckedPass(pass, before, slack)))), text(Parse(after)));
}

inline void ExpectUnchanged(const PassUnderTest& pass, std::string_view text) {
  ExpectPass(pass, text, text);
}

}  // namespace onnxcc
