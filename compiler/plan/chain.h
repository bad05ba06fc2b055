// Depth-first chains: consecutive nodes that take turns, a band of rows each, so that the tensors between
// them never exist whole.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "plan/stage.h"
#include "target/target.h"

namespace onnxcc {

struct Chain {
  // The stage `output` may write over `input`, which dies in the chain, if it starts `lead` bytes lower.
  struct Overlap {
    int output;
    Value input;
    int64_t lead;
    int64_t saved;
  };
  using Overlaps = std::vector<Overlap>;

  std::vector<const Stage*> stages;
  Values tensors;  // As `rows` numbers them.
  RowChain rows;
  RowOrder order;

  // `escapes` says whether something after the chain needs a stage's result.
  Chain(std::vector<const Stage*> all, const std::function<bool(Value)>& escapes, const Target& target);
  // Pairs those of the results and inputs that `eligible` accepts, where that saves the most.
  Overlaps FindOverlaps(const std::function<bool(Value)>& eligible) const;
};

// Plays the steps, and describes the first access that finds the wrong row or leaves the workspace. It takes
// the accesses from the formulas, and shares no reasoning with the code that made the steps.
std::optional<std::string> CheckChain(const Chain& chain, const std::vector<RowStep>& steps,
                                      int64_t workspace_bytes, const Chain::Overlaps& overlaps);

}  // namespace onnxcc
