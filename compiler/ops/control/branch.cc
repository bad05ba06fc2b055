// If. Both branches are built, and their results are packed in the Union() of their forms, so that branches
// that give f32[2] and f32[5] make one If that gives f32[<=5].
//
// Only one branch is built where the condition is known, where the other does not fit the shapes, or where
// the two differ in rank and later nodes accept only one. In the last two cases the run checks the condition.
#include <algorithm>

#include "ops/algebra.h"
#include "ops/composite.h"
#include "ops/control/subgraph.h"
#include "ops/families.h"
#include "ops/known.h"
#include "ops/scope.h"

namespace onnxcc {
namespace {

// A branch, in a region of its own that stays open until the forms of both branches are known.
struct Branch {
  Branch(const OnnxNode& node, std::string_view name) : name(name) {
    try {
      results = RunGraph(node, name, {}, node.wanted.size());
    } catch (const Error& error) {
      if (error.fault() != Fault::kInvalid) throw;
      failure = std::current_exception();
      reason = error.what();
    }
  }

  GraphBuilder builder;
  std::string_view name;
  Datums results;
  std::exception_ptr failure;
  std::string reason;
};

bool HasMixedRanks(const Form& form) { return form.mixed_ranks; }

// Exporters leave branches for other shapes in a model. Choosing one of those is an error of the run.
Outputs OnlyBranch(const OnnxNode& node, std::string_view name, const Expr& is_chosen) {
  Datums results = RunGraph(node, name, {}, node.wanted.size());
  for (Datum& result : results) result = CheckedDatum(result, is_chosen, RunError::kShape);
  return AsOutputs(results);
}

struct Branches {
  std::optional<bool> only;  // The value of the condition, if just one branch is to be built.
  std::vector<Form> forms;
  Graph then_graph;
  Graph else_graph;
};

Branches BuildBranches(const OnnxNode& node, Value condition) {
  const Expr moment = Moment();
  Branches both;
  const Branch then_branch(node, "then_branch");
  {
    const Branch else_branch(node, "else_branch");
    if (then_branch.failure && else_branch.failure) std::rethrow_exception(then_branch.failure);
    if (const Branch& unfit = then_branch.failure ? then_branch : else_branch; unfit.failure) {
      node.scope->Note("its ", unfit.name,
                       " does not fit these shapes, so a run that takes it returns an error (",
                       unfit.reason.substr(0, unfit.reason.find('\n')), ")");
      return {.only = !then_branch.failure};
    }
    for (size_t k = 0; k < then_branch.results.size(); ++k) {
      both.forms.push_back(
          SeenFrom(Union(FormOf(then_branch.results[k]), FormOf(else_branch.results[k])), moment));
    }
    if (std::ranges::any_of(both.forms, HasMixedRanks)) {
      const Expr holds = ScalarElement(node[0], "the condition");
      if (const std::optional<bool> assumed = node.scope->assumptions.Case(holds)) return {.only = assumed};
      throw NeedsConstant(condition, "the branches give tensors of different ranks, so the condition");
    }
    both.else_graph = else_branch.builder.Finish(Pack(else_branch.results, both.forms));
  }
  both.then_graph = then_branch.builder.Finish(Pack(then_branch.results, both.forms));
  return both;
}

Outputs IfOperator(const OnnxNode& node) {
  const auto name = [](bool holds) { return holds ? "then_branch" : "else_branch"; };
  if (!node.HasAttribute(name(true)) || !node.HasAttribute(name(false))) Invalid("it needs two branches");
  const Value condition = Condition(node[0]);
  if (const std::optional<Tensor> known = TryKnownTensor(condition)) {
    return OnlyBranch(node, name(known->At(0) != 0), Bool(true));
  }
  const Branches both = BuildBranches(node, condition);
  if (both.only) {
    const Expr holds = ScalarElement(condition, "the condition");
    return OnlyBranch(node, name(*both.only), *both.only ? holds : !holds);
  }
  return AsOutputs(Unpack(If(condition, both.then_graph, both.else_graph), both.forms));
}

}  // namespace

Operators BranchOperators() { return {{"If", 1, IfOperator}}; }

}  // namespace onnxcc
