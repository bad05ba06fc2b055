// Turns the nodes of an arranged source graph into nodes of the current GraphBuilder.
//
// The walk takes the nodes in order. For each it looks up the inputs in the Frame, calls the operator's
// formula, and records the outputs under their names. A call of a function is expanded in a Frame of its own,
// and so is a subgraph whenever the formula of an If or a Loop asks for it.
//
// A node that fails becomes a Blocker, and the walk goes on, so that the user learns all blockers in one run.
// A formula that needs to know how later nodes use its result throws a question, which lookahead.h answers.
#pragma once

#include <set>
#include <span>
#include <string>
#include <vector>

#include "import/blockers.h"
#include "import/calls.h"
#include "import/frame.h"
#include "import/source.h"
#include "ops/assumptions.h"
#include "ops/scope.h"

namespace onnxcc {

// A constant of numbers or of strings in the current graph.
Datum ConstantDatum(const Data& data);

using SourceNodes = std::span<const SourceNode* const>;
using NameSet = std::set<std::string>;

class Walker {
 public:
  Walker(const Source& source, const Limits& limits, Strings& notes, CallBuilder& calls)
      : source_(source), limits_(limits), notes_(notes), calls_(calls) {}

  // Registers a tensor input, so that a blocker can advise making it a constant.
  void AddInput(Value parameter, const std::string& name) { inputs_.emplace_back(parameter, name); }

  // Builds the nodes of `graph`, whose inputs `frame` holds, and returns its outputs. Throws Blocked with
  // `blockers` and all that it finds itself.
  Outputs Walk(const SourceGraph& graph, Frame& frame, Blockers blockers = {});

  WholeModel whole_model;

 private:
  friend class Lookahead;
  class NodeScope;

  // Builds `nodes`, of whose outputs only `results` are used afterwards. Returns the condition that their
  // ranks assume.
  Expr VisitAll(SourceNodes nodes, const NameSet& results, Frame& frame, Blockers& blockers);
  // Builds the first of `nodes`. The others may be tried, to find a bound for it. May throw OpenRank.
  void VisitFirst(SourceNodes nodes, Frame& frame, Blockers& blockers);
  // Builds one node and records its outputs, or else its blockers. May throw OpenRank or OpenBound.
  void Visit(const SourceNode& node, Frame& frame, Blockers& blockers);
  // Applies the node's formula, or expands the function that it calls.
  Outputs Build(const SourceNode& node, const Frame& frame);
  // Walks a subgraph or the body of a function.
  Outputs Call(const SourceGraph& graph, Frame frame, const std::vector<Datum>& arguments);
  // A node that cannot be built may still hold unsupported operators, which the user should hear of now.
  void FindUnsupported(const SourceNode& node, const Opsets& opsets, Blockers& blockers);
  // Refuses a model that expands to too many nodes.
  void CountNodes(int64_t nodes);
  Strings InputsAmong(const Values& parameters) const;

  const Source& source_;
  const Limits& limits_;
  Strings& notes_;
  CallBuilder& calls_;
  std::vector<std::pair<Value, std::string>> inputs_;
  std::set<std::string> searched_functions_;  // Those that FindUnsupported() has seen.
  int64_t visited_ = 0;
  int64_t tried_ = 0;  // The nodes that were visited only to look ahead.
  Assumptions assumptions_;
};

}  // namespace onnxcc
