// Answers the questions of ops/assumptions.h, which a formula throws when it cannot decide from its own node.
// The answer comes from a trial: the nodes that follow are built into a graph that is thrown away.
//
// An open bound is tried with a generous one. The first check that ties the size to other dimensions gives
// the real bound: a mask of max(lengths) positions that multiplies x[T] needs no more room than T.
//
// For an open rank both cases are tried side by side. If one is invalid, the other is assumed. If their ranks
// meet again, as after `x + Squeeze(y)`, the nodes up to there are built once for each case, under an If.
// Otherwise the case that holds at the largest sizes is assumed.
#pragma once

#include <optional>

#include "import/walker.h"

namespace onnxcc {

// In each function, the first of `nodes` is the one that asked, and the others are those that follow it.
class Lookahead {
 public:
  explicit Lookahead(Walker& walker) : walker_(walker), assumptions_(walker.assumptions_) {}

  // Returns the bound that the nodes put on `size`, if they do.
  std::optional<int64_t> FindBound(const Expr& size, SourceNodes nodes, Frame frame);

  // Either records an assumption about `condition` and returns 0, or builds some of the nodes for both cases
  // and returns how many. Of the nodes' outputs, only `results` are used afterwards.
  size_t SettleRank(const Expr& condition, SourceNodes nodes, const NameSet& results, Frame& frame,
                    Blockers& blockers);

 private:
  class Trial;
  struct Cases;

  int64_t TrialBound() const;
  Blockers VisitUsualCase(SourceNodes nodes, Frame& frame);
  bool VisitForBothCases(SourceNodes nodes, Frame& usual, Frame& rare);
  Cases TryCases(const Expr& condition, bool usually, SourceNodes nodes, const NameSet& results,
                 const Frame& frame);
  Values BuildCase(const Expr& condition, bool holds, const Cases& cases, Frame frame);
  Values BuildBothCases(const Expr& condition, bool usually, const Cases& cases, const Frame& frame);

  Walker& walker_;
  Assumptions& assumptions_;
};

}  // namespace onnxcc
