// If, Loop, Scan and SequenceMap.
#include <algorithm>

#include "ops/checks.h"
#include "ops/control/iteration.h"
#include "ops/control/sequence.h"
#include "ops/families.h"
#include "ops/known.h"

namespace onnxcc {
namespace {

using Items = std::vector<Datum>;

Items operator+(Items front, const Items& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

Outputs AsOutputs(const Items& items) { return Outputs(items.begin(), items.end()); }

// The first `count` outputs of a subgraph.
Items RunGraph(const OnnxNode& node, std::string_view name, const Items& arguments, size_t count) {
  node.HasAttribute(name);
  const Items results = node.scope->Run(name, arguments);
  if (results.size() < count) Invalid("its ", name, " has ", results.size(), " outputs, but needs ", count);
  return Part(results, 0, count);
}

Value Condition(const Datum& condition) {
  if (!condition.tensor.defined()) Invalid("the condition must be a tensor");
  return Reshape(ExpectBool(condition.tensor), {});
}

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
  Items results;
  std::exception_ptr failure;
  std::string reason;
};

bool HasMixedRanks(const Form& form) { return form.mixed_ranks; }

// Exporters leave branches for other shapes in a model. Choosing one of those is an error of the run.
Outputs OnlyBranch(const OnnxNode& node, std::string_view name, const Expr& is_chosen) {
  Items results = RunGraph(node, name, {}, node.wanted.size());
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

Expr TripCount(Value count) {
  if (!count.defined()) return kIndexLimit;
  const Expr given = OnlyElement(ExpectInteger(count), "the trip count");
  if (const std::optional<Exprs> known = TryKnownElements(count)) return Max(known->at(0), 0);
  return RunTimeSize(Max(Cast(DType::kIndex, given), 0), {0, kIndexLimit}, "trips");
}

Outputs LoopOperator(const OnnxNode& node) {
  const Items initial = node.From(2);
  const size_t count = std::max(node.wanted.size(), initial.size());
  Items carried_on;
  const auto body = [&](const Expr& counter, const Items& carried) {
    // A trip starts only while the condition holds.
    const Items results =
        RunGraph(node, "body", Items{ScalarOf(counter), ScalarOf(Bool(true))} + carried, 1 + count);
    carried_on = Part(results, 1, 1 + initial.size());
    return Trip{Condition(results[0]), carried_on, Part(results, 1 + initial.size(), 1 + count)};
  };
  Trip last = Iterate(
      {TripCount(node.Optional(0)), node.Has(1) ? Condition(node[1]) : Value(), initial, body}, *node.scope);
  for (size_t k = 0; k < initial.size(); ++k) {
    // A value may enter as an optional and leave each trip as a plain one.
    if (IsOptional(last.carried[k]) && !IsOptional(carried_on[k]))
      last.carried[k] = ValueOfOptional(last.carried[k]);
  }
  for (Datum& sequence : last.collected) sequence = Stacked(sequence, 0);
  return AsOutputs(last.carried + last.collected);
}

// The length of the sequences among `inputs`, which must all have the same.
Expr CommonLength(Items& inputs) {
  const Expr length = LengthOf(inputs[0]);
  for (size_t k = 1; k < inputs.size(); ++k) {
    if (!IsSequence(inputs[k])) continue;
    const Expr agrees = Eq(LengthOf(inputs[k]), length);
    if (Proven(!agrees)) Invalid("it runs over inputs of the lengths ", length, " and ", LengthOf(inputs[k]));
    inputs[k] = CheckedDatum(inputs[k], agrees, RunError::kShape);
  }
  return length;
}

Items ElementsAt(Items inputs, const Expr& position) {
  for (Datum& input : inputs) input = IsSequence(input) ? ElementAt(input, position) : input;
  return inputs;
}

Ints PerTensor(const OnnxNode& node, std::string_view name, size_t count) {
  Ints values = node.IntList(name, Ints(count));
  if (values.size() < count) Invalid("the attribute '", name, "' needs ", count, " values");
  return values;
}

// Splits the inputs of a Scan into its states and the tensors that it runs over.
std::pair<Items, Items> ScanInputs(const OnnxNode& node, const Items& inputs) {
  const int64_t scanned = node.Int("num_scan_inputs");
  if (scanned < 1 || scanned > std::ssize(inputs)) Invalid("num_scan_inputs is ", scanned);
  return {Part(inputs, 0, inputs.size() - scanned), Part(inputs, inputs.size() - scanned)};
}

Trip ScanSequences(const OnnxNode& node, const Items& states, Items sequences, const Ints& backwards) {
  const size_t count = std::max(node.wanted.size(), states.size());
  const Expr length = CommonLength(sequences);
  const auto body = [&](const Expr& counter, const Items& carried) {
    Items arguments = carried;
    for (size_t k = 0; k < sequences.size(); ++k) {
      arguments.push_back(ElementAt(sequences[k], backwards[k] != 0 ? length - 1 - counter : counter));
    }
    const Items results = RunGraph(node, "body", arguments, count);
    return Trip{{}, Part(results, 0, states.size()), Part(results, states.size(), count)};
  };
  return Iterate({length, {}, states, body}, *node.scope);
}

Outputs Scan(const OnnxNode& node) {
  auto [states, scanned] = ScanInputs(node, node.From(0));
  const Ints input_axes = PerTensor(node, "scan_input_axes", scanned.size());
  for (size_t k = 0; k < scanned.size(); ++k) scanned[k] = Unstacked(scanned[k], input_axes[k]);
  Trip last = ScanSequences(node, states, scanned, PerTensor(node, "scan_input_directions", scanned.size()));
  const Ints axes = PerTensor(node, "scan_output_axes", last.collected.size());
  const Ints backwards = PerTensor(node, "scan_output_directions", last.collected.size());
  for (size_t k = 0; k < last.collected.size(); ++k) {
    last.collected[k] = Stacked(backwards[k] != 0 ? Reversed(last.collected[k]) : last.collected[k], axes[k]);
  }
  return AsOutputs(last.carried + last.collected);
}

// One row of the batch in a Scan of opset 8. Past its own `length` the outputs are zero.
Items ScanRow(const OnnxNode& node, const Items& inputs, const Expr& length) {
  auto [states, scanned] = ScanInputs(node, inputs);
  for (const Datum& x : scanned) {
    if (!x.tensor.defined()) Unsupported("before opset 9 it runs over numbers only");
    ExpectMinRank(x.tensor, 1, "a row of a scanned input");
  }
  const Expr longest = scanned[0].tensor.dim(0);
  const Expr own = length.defined() ? RunTimeSize(length, {0, longest.range().max}, "length") : Expr();
  for (Datum& x : scanned) x = Unstacked(own.defined() ? Resized(x.tensor, 0, own) : x.tensor, 0);
  Trip last = ScanSequences(node, states, scanned, PerTensor(node, "directions", scanned.size()));
  for (Datum& y : last.collected) {
    y = Stacked(y, 0);
    if (y.tensor.defined()) y = Resized(y.tensor, 0, longest);
  }
  return last.carried + last.collected;
}

Outputs BatchedScan(const OnnxNode& node) {
  if (node.inputs.size() < 2) Invalid("it has nothing to scan");
  Items rows = node.From(1);
  for (Datum& x : rows) x = Unstacked(x, 0);
  const Expr batch = CommonLength(rows);
  const Value lengths =
      node.Has(0) ? RequireShape(ExpectInteger(node[0]), {batch}, "sequence_lens") : Value();
  const auto body = [&](const Expr& row, const Items&) {
    return Trip{.collected = ScanRow(node, ElementsAt(rows, row), lengths.defined() ? lengths(row) : Expr())};
  };
  Items results = Iterate({batch, {}, {}, body}, *node.scope).collected;
  for (Datum& result : results) result = Stacked(result, 0);
  return AsOutputs(results);
}

Outputs SequenceMap(const OnnxNode& node) {
  if (!node.Has(0) || !IsSequence(node.inputs[0])) Invalid("input 0 must be a sequence");
  Items inputs = node.From(0);
  const Expr length = CommonLength(inputs);
  const auto body = [&](const Expr& position, const Items&) {
    return Trip{.collected = RunGraph(node, "body", ElementsAt(inputs, position), node.wanted.size())};
  };
  if (!inputs[0].composite->items) return AsOutputs(Iterate({length, {}, {}, body}, *node.scope).collected);

  // The elements of a list have shapes of their own, which a loop would blur.
  node.HasAttribute("body");
  std::vector<Items> columns(node.wanted.size());
  for (int64_t position = 0; position < length.AsInt(); ++position) {
    const TripScope trip(node.scope->site, position);
    const Items results = body(position, {}).collected;
    for (size_t k = 0; k < columns.size(); ++k) columns[k].push_back(results[k]);
  }
  Outputs outputs;
  for (const Items& column : columns) outputs.push_back(Listed(Form::kSequence, column));
  return outputs;
}

}  // namespace

Operators ControlFlowOperators() {
  return {
      {"If", 1, IfOperator}, {"Loop", 1, LoopOperator},        {"Scan", 8, BatchedScan},
      {"Scan", 9, Scan},     {"SequenceMap", 17, SequenceMap},
  };
}

}  // namespace onnxcc
