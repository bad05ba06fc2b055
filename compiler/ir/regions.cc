// Builds If and Loop. A body is first written as an open graph, which reads outer values directly. Closure
// conversion then makes each of those a parameter of the region and an input of the node:
//
//   if(%c) { return exp(%x) } else { return %x }
//   if(%c, %x) (%p) { return exp(%p) } else (%p) { return %p }
#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include "ir/builder.h"
#include "ir/rewrite.h"
#include "support/error.h"

namespace onnxcc {
namespace {

// The outer values that open graphs use, in order of first use.
Values OuterValues(const std::vector<const Graph*>& graphs) {
  Values outer;
  absl::flat_hash_set<Value> noted;
  for (const Graph* graph : graphs) {
    absl::flat_hash_set<const Node*> own;
    const auto note = [&](const Values& values) {
      for (Value value : values) {
        if (!own.contains(value.node) && noted.insert(value).second) outer.push_back(value);
      }
    };
    for (const auto& node : graph->nodes) {
      note(node->inputs);
      own.insert(node.get());
    }
    note(graph->results);
  }
  return outer;
}

// The outer values that become inputs. Constants are repeated inside instead, where they can fold and be
// packed.
Values Captures(Values outer) {
  std::erase_if(outer, ConstantOf);
  return outer;
}

// `open` with a further parameter for each of Captures(outer).
Graph Close(const Graph& open, const Values& outer) {
  GraphBuilder builder;
  Graph widened = open;
  widened.parameters.insert(widened.parameters.end(), outer.begin(), outer.end());
  Values arguments;
  for (Value value : widened.parameters) {
    const OriginScope origins(value.node->origins);
    arguments.push_back(ConstantOf(value) ? Constant(*ConstantOf(value)) : Parameter(TypeOf(value)));
  }
  return builder.Finish(Inline(widened, arguments));
}

void ExpectSameTypes(const Values& a, const Values& b, std::string_view what) {
  if (TypesOf(a) == TypesOf(b)) return;
  const auto show = [](Value value) { return Cat(TypeOf(value)); };
  Invalid(what, " differ: ", Join(a, ", ", show), " and ", Join(b, ", ", show));
}

Values BuildLoop(const Expr& trips, bool conditional, const Values& initial, const LoopBody& body) {
  if (trips == 0) return initial;
  if (trips == 1 && !conditional) return body(0, initial);
  LoopOp loop{Counter("trip", trips), trips, conditional};
  {
    GraphBuilder builder;
    Values carried;
    for (Value value : initial) carried.push_back(Parameter(TypeOf(value)));
    loop.body = builder.Finish(body(loop.counter, carried));
  }
  return Loop(std::move(loop), initial);
}

}  // namespace

Values If(Value condition, const Graph& then_branch, const Graph& else_branch) {
  if (condition.dtype() != DType::kBool) Invalid("a condition must be bool, not ", condition.dtype());
  ExpectSameTypes(then_branch.results, else_branch.results, "the results of the branches");
  const Values outer = OuterValues({&then_branch, &else_branch});
  Values inputs = Captures(outer);
  inputs.insert(inputs.begin(), Reshape(condition, {}));
  return AddNode(IfOp{Close(then_branch, outer), Close(else_branch, outer)}, inputs,
                 TypesOf(then_branch.results))
      .values();
}

Values If(Value condition, const std::function<Values()>& then_branch,
          const std::function<Values()>& else_branch) {
  const auto build = [](const std::function<Values()>& branch) {
    GraphBuilder builder;
    return builder.Finish(branch());
  };
  const Graph first = build(then_branch);
  return If(condition, first, build(else_branch));
}

Values Loop(LoopOp open_loop, const Values& initial) {
  ExpectSameTypes(initial, open_loop.body.results, "the values before and after a trip");
  const Values outer = OuterValues({&open_loop.body});
  Values inputs = Captures(outer);
  inputs.insert(inputs.begin(), initial.begin(), initial.end());
  open_loop.body = Close(open_loop.body, outer);
  return AddNode(std::move(open_loop), inputs, TypesOf(initial)).values();
}

Values Loop(const Expr& trips, const Values& initial, const LoopBody& body) {
  return BuildLoop(trips, false, initial, body);
}

Values While(const Expr& most_trips, const Values& initial, const LoopBody& body) {
  return BuildLoop(most_trips, true, initial, body);
}

}  // namespace onnxcc
