// The one way from a graph to a changed graph. Rewrite() copies the nodes in order, and lets a rule replace
// each.
//
// A replacement must have the type of the tensor that it replaces. A pass that changes a tensor's shape or
// element type therefore returns a stand-in: a formula of the old type that reads the new tensor. Each reader
// then inlines the stand-in, in the same pass or in the next `fuse`, and the stand-in dies.
//
//   %a: f32[8] = exp(%x[i0])         %n: f16[8] = f16(exp(%x[i0]))
//                               ->   %a: f32[8] = f32(%n[i0])          the stand-in, now dead
//   %b: f32[8] = %a[i0] + 1.0        %b: f32[8] = f32(%n[i0]) + 1.0
#pragma once

#include <functional>
#include <optional>

#include "ir/graph.h"

namespace onnxcc {

// Sees each node with its inputs and regions already rewritten, and `original` as it was. It builds and
// returns the replacements of the node's results, or nothing to keep the node.
using Rule = std::function<std::optional<Values>(const Node& node, const Node& original)>;

// Applies `rule` to every node in order, inside regions too, and drops what is then dead. New nodes inherit
// the origins of the node that they replace. All nodes live until it returns, so a rule may keep a map of
// them.
Graph Rewrite(const Graph& graph, const Rule& rule);

// Appends the nodes of `graph` to the current builder, with `arguments` for its parameters.
Values Inline(const Graph& graph, const Values& arguments);

// Appends a copy of `node` that reads `inputs` instead.
const Node& WithInputs(const Node& node, const Values& inputs);

// Appends a copy of an If or a Loop that reads `inputs`, with `f` applied to each of its regions.
const Node& WithRegions(const Node& node, const Values& inputs, const std::function<Graph(const Graph&)>& f);

// `a` followed by what `b` adds to it.
Origins Merged(Origins a, const Origins& b);

// Calls `visit` on the graph and on every region inside it.
void ForEachGraph(const Graph& graph, const std::function<void(const Graph&)>& visit);

// The element of a Compute without a reduction, or of a Reshape, in terms of that node's inputs. Like a
// load, it is zero outside the shape.
Expr ElementOf(const Node& node, const Indices& indices);

}  // namespace onnxcc
