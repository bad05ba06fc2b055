// Testing the planner with text: a graph goes in, and the lines of its Plan come out.
#pragma once

#include <absl/strings/str_split.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string_view>

#include "analysis/fixed.h"
#include "ir/builder.h"
#include "ir/text.h"
#include "plan/planner.h"
#include "plan/print.h"
#include "support/text.h"
#include "tests/passes/pass_testing.h"

namespace onnxcc {

// Replaceable weights are not packed when compiling, which makes a large layer quick to plan.
enum class Weights : uint8_t { kSeeded, kReplaceable };

inline Value TestWeights(DType type, const Ints& dims, Weights kind) {
  std::mt19937 random(1);
  return kind == Weights::kSeeded ? Constant(SeededTensor(type, dims, random))
                                  : FixedParameter({type, ToShape(dims)}, "w");
}

// A padded 3x3 convolution of a square image, with the channels last.
inline Graph Convolution(DType type, int64_t size, int64_t inputs, int64_t outputs, int64_t stride = 1,
                         Weights weights = Weights::kSeeded) {
  GraphBuilder builder;
  const Value x = Parameter({type, {size, size, inputs}});
  const Value w = TestWeights(type, {outputs, inputs, 3, 3}, weights);
  const DType sum = IsFloat(type) ? type : DType::kI32;
  return builder.Finish(
      {Sum({size / stride, size / stride, outputs}, {inputs, 3, 3}, [&](const Indices& i, const Indices& r) {
        return Cast(sum, x(i[0] * stride + r[1] - 1, i[1] * stride + r[2] - 1, r[0])) *
               Cast(sum, w(i[2], r[0], r[1], r[2]));
      })});
}

inline Graph MatMul(DType type, const Expr& rows, int64_t depth, int64_t columns) {
  GraphBuilder builder;
  const Value x = Parameter({type, {rows, depth}});
  const Value w = TestWeights(type, {columns, depth}, Weights::kSeeded);
  const DType sum = IsFloat(type) ? type : DType::kI32;
  return builder.Finish({Sum({rows, columns}, {depth}, [&](const Indices& i, const Indices& r) {
    return Cast(sum, x(i[0], r[0])) * Cast(sum, w(i[1], r[0]));
  })});
}

// The plan of the run, which must meet its budgets.
inline Plan PlanOf(const Graph& graph, const PlanOptions& options, const Target& target) {
  const ModelPlan plan = PlanModel(graph, target, options);
  EXPECT_EQ(plan.over_budget, std::nullopt);
  return plan.run;
}

inline Plan PlanOf(std::string_view graph, const PlanOptions& options = {},
                   std::string_view target = "generic") {
  return PlanOf(Parse(graph), options, FindTarget(target));
}

inline std::string TextOf(const Graph& graph, const Target& target, const PlanOptions& options = {}) {
  return PrintPlan(PlanOf(graph, options, target));
}

inline std::string TextOf(const Graph& graph, std::string_view target, const PlanOptions& options = {}) {
  return TextOf(graph, FindTarget(target), options);
}

// Without the indentation, and without the descriptions that follow a semicolon.
inline Strings PlanLines(const std::string& text) {
  Strings lines;
  for (const std::string& line : Strings(absl::StrSplit(text, '\n', absl::SkipWhitespace()))) {
    const size_t start = line.find_first_not_of(' ');
    lines.push_back(line.substr(start, line.find(';') - start));
  }
  return lines;
}

inline void ExpectPlan(const Plan& plan, const std::string& expected) {
  EXPECT_EQ(Join(PlanLines(PrintPlan(plan)), "\n"), Join(PlanLines(expected), "\n"));
}

}  // namespace onnxcc
