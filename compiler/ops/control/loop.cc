// Loop, Scan and SequenceMap. Each describes one trip, and Iterate() builds the loop.
#include <algorithm>

#include "ops/checks.h"
#include "ops/control/iteration.h"
#include "ops/control/stacking.h"
#include "ops/control/subgraph.h"
#include "ops/families.h"
#include "ops/known.h"

namespace onnxcc {
namespace {

Expr TripCount(Value count) {
  if (!count.defined()) return kIndexLimit;
  const Expr given = OnlyElement(ExpectInteger(count), "the trip count");
  if (const std::optional<Exprs> known = TryKnownElements(count)) return Max(known->at(0), 0);
  return RunTimeSize(Max(Cast(DType::kIndex, given), 0), {0, kIndexLimit}, "trips");
}

Outputs LoopOperator(const OnnxNode& node) {
  const Datums initial = node.From(2);
  const size_t count = std::max(node.wanted.size(), initial.size());
  Datums carried_on;
  const auto body = [&](const Expr& counter, const Datums& carried) {
    // A trip starts only while the condition holds.
    const Datums results =
        RunGraph(node, "body", Joined(Datums{ScalarOf(counter), ScalarOf(Bool(true))}, carried), 1 + count);
    carried_on = Part(results, 1, 1 + initial.size());
    return Trip{Condition(results[0]), carried_on, Part(results, 1 + initial.size(), 1 + count)};
  };
  const Iteration iteration{.trips = TripCount(node.Optional(0)),
                            .proceed = node.Has(1) ? Condition(node[1]) : Value(),
                            .initial = initial,
                            .body = body};
  Trip last = Iterate(iteration, *node.scope);
  for (size_t k = 0; k < initial.size(); ++k) {
    // A value may enter as an optional and leave each trip as a plain one.
    if (IsOptional(last.carried[k]) && !IsOptional(carried_on[k]))
      last.carried[k] = ValueOfOptional(last.carried[k]);
  }
  for (Datum& sequence : last.collected) sequence = Stacked(sequence, 0);
  return AsOutputs(Joined(last.carried, last.collected));
}

// The length of the sequences among `inputs`, which must all have the same.
Expr CommonLength(Datums& inputs) {
  const Expr length = LengthOf(inputs[0]);
  for (size_t k = 1; k < inputs.size(); ++k) {
    if (!IsSequence(inputs[k])) continue;
    const Expr agrees = Eq(LengthOf(inputs[k]), length);
    if (Proven(!agrees)) Invalid("it runs over inputs of the lengths ", length, " and ", LengthOf(inputs[k]));
    inputs[k] = CheckedDatum(inputs[k], agrees, RunError::kShape);
  }
  return length;
}

Datums ElementsAt(Datums inputs, const Expr& position) {
  for (Datum& input : inputs) input = IsSequence(input) ? ElementAt(input, position) : input;
  return inputs;
}

Ints PerScannedTensor(const OnnxNode& node, std::string_view name, size_t count) {
  Ints values = node.IntList(name, Ints(count));
  if (values.size() < count) Invalid("the attribute '", name, "' needs ", count, " values");
  return values;
}

// Splits the inputs of a Scan into its states and the tensors that it runs over.
std::pair<Datums, Datums> ScanInputs(const OnnxNode& node, const Datums& inputs) {
  const int64_t scanned = node.Int("num_scan_inputs");
  if (scanned < 1 || scanned > std::ssize(inputs)) Invalid("num_scan_inputs is ", scanned);
  return {Part(inputs, 0, inputs.size() - scanned), Part(inputs, inputs.size() - scanned)};
}

Trip ScanSequences(const OnnxNode& node, const Datums& states, Datums sequences, const Ints& backwards) {
  const size_t count = std::max(node.wanted.size(), states.size());
  const Expr length = CommonLength(sequences);
  const auto body = [&](const Expr& counter, const Datums& carried) {
    Datums arguments = carried;
    for (size_t k = 0; k < sequences.size(); ++k) {
      arguments.push_back(ElementAt(sequences[k], backwards[k] != 0 ? length - 1 - counter : counter));
    }
    const Datums results = RunGraph(node, "body", arguments, count);
    return Trip{{}, Part(results, 0, states.size()), Part(results, states.size(), count)};
  };
  return Iterate({.trips = length, .initial = states, .body = body}, *node.scope);
}

Outputs Scan(const OnnxNode& node) {
  auto [states, scanned] = ScanInputs(node, node.From(0));
  const Ints input_axes = PerScannedTensor(node, "scan_input_axes", scanned.size());
  for (size_t k = 0; k < scanned.size(); ++k) scanned[k] = Unstacked(scanned[k], input_axes[k]);
  Trip last =
      ScanSequences(node, states, scanned, PerScannedTensor(node, "scan_input_directions", scanned.size()));
  const Ints axes = PerScannedTensor(node, "scan_output_axes", last.collected.size());
  const Ints backwards = PerScannedTensor(node, "scan_output_directions", last.collected.size());
  for (size_t k = 0; k < last.collected.size(); ++k) {
    last.collected[k] = Stacked(backwards[k] != 0 ? Reversed(last.collected[k]) : last.collected[k], axes[k]);
  }
  return AsOutputs(Joined(last.carried, last.collected));
}

// One row of the batch in a Scan of opset 8. Past its own `length` the outputs are zero.
Datums ScanRow(const OnnxNode& node, const Datums& inputs, const Expr& length) {
  auto [states, scanned] = ScanInputs(node, inputs);
  for (const Datum& x : scanned) {
    if (!x.tensor.defined()) Unsupported("before opset 9 it runs over numbers only");
    ExpectMinRank(x.tensor, 1, "a row of a scanned input");
  }
  const Expr longest = scanned[0].tensor.dim(0);
  const Expr own = length.defined() ? RunTimeSize(length, {0, longest.range().max}, "length") : Expr();
  for (Datum& x : scanned) x = Unstacked(own.defined() ? Resized(x.tensor, 0, own) : x.tensor, 0);
  Trip last = ScanSequences(node, states, scanned, PerScannedTensor(node, "directions", scanned.size()));
  for (Datum& y : last.collected) {
    y = Stacked(y, 0);
    if (y.tensor.defined()) y = Resized(y.tensor, 0, longest);
  }
  return Joined(last.carried, last.collected);
}

Outputs BatchedScan(const OnnxNode& node) {
  if (node.inputs.size() < 2) Invalid("it has nothing to scan");
  Datums rows = node.From(1);
  for (Datum& x : rows) x = Unstacked(x, 0);
  const Expr batch = CommonLength(rows);
  const Value lengths =
      node.Has(0) ? RequireShape(ExpectInteger(node[0]), {batch}, "sequence_lens") : Value();
  const auto body = [&](const Expr& row, const Datums&) {
    return Trip{.collected = ScanRow(node, ElementsAt(rows, row), lengths.defined() ? lengths(row) : Expr())};
  };
  Datums results = Iterate({.trips = batch, .body = body}, *node.scope).collected;
  for (Datum& result : results) result = Stacked(result, 0);
  return AsOutputs(results);
}

Outputs SequenceMap(const OnnxNode& node) {
  if (!node.Has(0) || !IsSequence(node.inputs[0])) Invalid("input 0 must be a sequence");
  Datums inputs = node.From(0);
  const Expr length = CommonLength(inputs);
  const auto body = [&](const Expr& position, const Datums&) {
    return Trip{.collected = RunGraph(node, "body", ElementsAt(inputs, position), node.wanted.size())};
  };
  if (!inputs[0].composite->items)
    return AsOutputs(Iterate({.trips = length, .body = body}, *node.scope).collected);

  // A listed sequence is mapped element by element, which unlike a loop keeps the exact shape of each.
  node.MarkRead("body");
  std::vector<Datums> columns(node.wanted.size());
  for (int64_t position = 0; position < length.AsInt(); ++position) {
    const TripScope trip(node.scope->site, position);
    const Datums results = body(position, {}).collected;
    for (size_t k = 0; k < columns.size(); ++k) columns[k].push_back(results[k]);
  }
  Outputs outputs;
  for (const Datums& column : columns) outputs.push_back(Listed(Form::kSequence, column));
  return outputs;
}

}  // namespace

Operators LoopOperators() {
  return {
      {"Loop", 1, LoopOperator},
      {"Scan", 8, BatchedScan},
      {"Scan", 9, Scan},
      {"SequenceMap", 17, SequenceMap},
  };
}

}  // namespace onnxcc
