// Depth-first chains: consecutive nodes that take turns, a band of rows each, so that the tensors between
// them never exist whole. For a window of three rows in b:
//
//   a[0..H], b[0..H]    becomes    a[0], a[1], b[0], a[2], b[1], a[3], b[2], ...
//
// and only three rows of a are kept. memory/rows.h works out the turns and the addresses.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "plan/chain_stage.h"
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

  std::vector<const ChainStage*> stages;
  Values tensors;  // The results of the stages and then the inputs, as `rows` numbers them.
  RowChain rows;
  RowOrder order;

  // `escapes` says whether something after the chain needs a stage's result.
  Chain(std::vector<const ChainStage*> all, const std::function<bool(Value)>& escapes, const Target& target);
  // Lets each result that leaves the chain overlap the input with which it saves the most. Only tensors that
  // `eligible` accepts take part.
  Overlaps FindOverlaps(const std::function<bool(Value)>& eligible) const;
};

// Plays the steps, and describes the first access that finds the wrong row or leaves the workspace. It takes
// the accesses from the formulas, and shares no reasoning with the code that made the steps.
std::optional<std::string> CheckChain(const Chain& chain, const std::vector<RowStep>& steps,
                                      int64_t workspace_bytes, const Chain::Overlaps& overlaps);

}  // namespace onnxcc
