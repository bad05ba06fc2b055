// Testing the planner with text: a graph goes in, and the lines of its Plan come out.
#pragma once

#include <absl/strings/str_split.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string_view>

#include "ir/text.h"
#include "plan/planner.h"
#include "plan/print.h"
#include "support/text.h"

namespace onnxcc {

inline Plan PlanOf(std::string_view graph, const PlanOptions& options = {},
                   std::string_view target = "generic") {
  const ModelPlan plan = PlanModel(Parse(graph), FindTarget(target), options);
  EXPECT_EQ(plan.over_budget, std::nullopt);
  return plan.run;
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
