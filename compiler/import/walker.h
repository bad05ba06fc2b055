// The forward walk that turns ONNX nodes into the nodes of the current GraphBuilder.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "import/blockers.h"
#include "import/source.h"
#include "ops/assumptions.h"
#include "ops/math/generator.h"
#include "ops/scope.h"

namespace onnxcc {

class CallBuilder;

std::string Subject(const SourceNode& node);  // "node 'conv1' (Conv)"
Datum ConstantDatum(const Data& data);        // Of numbers or strings.
void CheckSize(const Shape& shape);           // Against the limits on rank and elements.

// The names that one graph defines, within those of the graphs around it.
struct Frame {
  // An attribute as a node sees it, with the frame whose names its graph may use.
  struct Bound {
    const SourceAttribute* attribute;
    const Frame* frame;
  };
  using Attributes = std::map<std::string, Bound, std::less<>>;

  const Opsets* opsets;
  const Attributes* arguments = nullptr;  // The attributes of the enclosing function's call.
  const Frame* outer = nullptr;
  int depth = 0;
  DrawSite site;                       // Of the graph, within which each node has its own.
  const SourceGraph* graph = nullptr;  // Set by the walk.
  // A value that could not be built is empty. Its users are skipped, so that one fault gives one message.
  std::unordered_map<std::string, std::optional<Datum>> values;

  const std::optional<Datum>& Find(const std::string& name) const;
};

class Walker {
 public:
  Walker(const Source& source, const Limits& limits, Strings& notes, CallBuilder& calls)
      : source_(source), limits_(limits), notes_(notes), calls_(calls) {}

  // Lets a blocker ask for this input as a constant.
  void OfferConstant(Value parameter, const std::string& name) { offered_.emplace_back(parameter, name); }

  // Builds the nodes of `graph`, whose inputs `frame` holds, and returns its outputs. Throws Blocked with
  // `blockers` and all that it finds itself.
  Outputs Walk(const SourceGraph& graph, Frame& frame, Blockers blockers = {});

  WholeModel whole_model;

 private:
  class NodeScope;
  class Lookahead;

  Outputs Call(const SourceGraph& graph, Frame frame, const std::vector<Datum>& arguments);
  void Count(int64_t nodes);  // Against the limit.
  // Visits each node, and answers the questions that formulas throw.
  void VisitAll(const SourceGraph& graph, Frame& frame, Blockers& blockers);
  void Visit(const SourceNode& node, Frame& frame, Blockers& blockers);
  Outputs Build(const SourceNode& node, const Frame& frame);
  // Looks only for operators that are not supported, in a node that cannot be built.
  void Survey(const SourceNode& node, const Opsets& opsets, Blockers& blockers);
  Strings InputsAmong(const Values& parameters) const;

  const Source& source_;
  const Limits& limits_;
  Strings& notes_;
  CallBuilder& calls_;
  std::vector<std::pair<Value, std::string>> offered_;
  std::set<std::string> surveyed_;  // Functions.
  int64_t visited_ = 0;
  int64_t tried_ = 0;  // Nodes that were visited only to look ahead.
  Assumptions assumptions_;
};

}  // namespace onnxcc
