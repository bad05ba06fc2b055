#include "tools/selftest.h"

#include <algorithm>

#include "ir/evaluate.h"
#include "ir/shape.h"
#include "ops/form.h"
#include "support/error.h"
#include "tools/reference.h"
#include "tools/tolerance.h"

namespace onnxcc {
namespace {

// Whether the set has all golden outputs. A state needs none, since it shows in the outputs that follow.
bool HasGoldenOutputs(const Imported& imported, const DataSet& set) {
  return std::ranges::all_of(imported.outputs, [&](const Terminal& output) {
    return set.outputs.contains(output.name) ||
           (imported.model.StateOf(false, output.first_port) && !set.outputs.empty());
  });
}

// The results that the next run takes its state from, where the evaluator can tell them.
std::vector<Tensor> ResultsToCarry(const Model& model, const Arguments& arguments) {
  try {
    return model.states.empty() ? std::vector<Tensor>() : Evaluate(model.Meaning(), arguments.tensors);
  } catch (const Error& error) {
    if (error.fault() == Fault::kInternal) throw;
    return {};
  }
}

// Whether a tensor of the shape `dims` can be a value of the form, at these run-time sizes.
bool FitsForm(const Ints& dims, const Form& form, const Model& model, const Ints& sizes) {
  if (dims.size() != form.dims.size()) return false;
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    const auto& [size, bound] = form.dims[axis];
    const bool fits =
        size.defined() ? Substitute(size, model.sizes, ToShape(sizes)) == dims[axis] : dims[axis] <= bound;
    if (!fits) return false;
  }
  return true;
}

bool HasElementsOfForm(const Data& golden, const Form& form) {
  if (form.kind == Form::kTensor) return golden.kind == Data::kTensor && golden.tensor.dtype() == form.dtype;
  const auto fits = [&](const std::string& text) { return std::ssize(text) <= form.capacity; };
  return golden.kind == Data::kStrings && std::ranges::all_of(golden.strings, fits);
}

void ExpectEmptyCaches(const Model& model, const Arguments& given) {
  for (const Feedback& state : model.states) {
    if (!state.cache || given.tensors[state.input].size() == 0) continue;
    Unsupported("--selftest fills the caches by running, so leave '", model.inputs[state.input].name,
                "' out of its data");
  }
}

// Adds what `test` expects at the output's ports: its elements, and its shape if that depends on the data.
void AddExpectations(const Imported& imported, const Terminal& output, const Data& golden,
                     const Allowances& allowances, SelfTest& test) {
  const Model& model = imported.model;
  const Form& form = *output.form;
  const bool is_text = form.kind == Form::kStrings;
  if (form.kind != Form::kTensor && !is_text) {
    Unsupported("--selftest compares tensors, but output '", output.name, "' is ", form.Text(),
                "\n  choose other outputs with --outputs");
  }
  Ints dims = is_text ? golden.dims : golden.tensor.dims();
  // The shape port of a value whose rank varies holds -1 for each axis that it lacks.
  if (form.mixed_ranks && dims.size() < form.dims.size()) dims.resize(form.dims.size(), -1);
  if (!HasElementsOfForm(golden, form) || !FitsForm(dims, form, model, test.sizes)) {
    Invalid(test.name, ": output '", output.name, "' is ", TypeText(golden), ", but the model gives ",
            form.Text());
  }
  if (is_text) {
    std::string bytes;
    for (const std::string& text : golden.strings)
      bytes += text + std::string(form.capacity - text.size(), '\0');
    test.outputs.push_back({output.first_port, Tensor::FromRaw(DType::kU8, {std::ssize(bytes)}, bytes)});
  } else {
    const Allowance& allowance = allowances.at(output.name).front();
    test.outputs.push_back(
        {output.first_port, golden.tensor, allowance.absolute, allowance.relative, allowance.slack});
  }
  if (!form.Varies()) return;
  const size_t shape = output.first_port + 1;
  test.outputs.push_back(
      {shape, Tensor::FromInts(model.graph.results[shape].dtype(), {std::ssize(dims)}, dims)});
}

}  // namespace

Job WithSelfTests(const ModelLoader& loader, Imported& imported) {
  Job job = loader.job();
  if (job.self_test_data.empty()) return job;
  std::vector<DataSet> sets = loader.ReadCalls(job.self_test_data);
  if (sets.empty()) Fail(Fault::kUsage, "--selftest: there is no data in ", job.self_test_data[0].string());
  // Golden outputs are those of the float model. The self-test holds the board to the integer one.
  const bool is_quantized = job.derivation.quantizer.has_value();
  if (is_quantized) {
    for (DataSet& set : sets) set.outputs.clear();
  }
  const Imported reference = ForEvaluator(job, imported);
  const Model& model = reference.model;
  const bool is_complete = std::ranges::all_of(
      sets, [&](const DataSet& set) { return set.warms_up || HasGoldenOutputs(imported, set); });
  if (!is_complete && !is_quantized)
    imported.notes.emplace_back("the self-test's data lacks some outputs, so the evaluator computed them");
  job.progress("working out the self-test's tolerances");
  const Tolerances tolerances(reference, job.compile.precision);
  std::vector<SelfTest>& tests = job.compile.self_tests;
  std::vector<Tensor> results;
  for (const DataSet& set : sets) {
    AddNew(imported.notes, NotesOnData(imported, set));
    const Arguments given = Encode(imported, set, tests.empty() ? Ints() : tests.back().sizes);
    ExpectEmptyCaches(model, given);
    const Arguments arguments = WithCarriedState(model, given, results);
    results = is_complete ? ResultsToCarry(model, arguments) : Evaluate(model.Meaning(), arguments.tensors);
    NamedData expected = GoldenOutputs(imported, set);
    if (!is_complete && !set.warms_up) expected.merge(NamedOutputs(imported, arguments.sizes, results));
    const Allowances allowances = tolerances.For(arguments, expected);
    SelfTest& test = tests.emplace_back(SelfTest{set.name, given.sizes, given.tensors});
    for (const Terminal& output : imported.outputs) {
      const Feedback* state = model.StateOf(false, output.first_port);
      if (!expected.contains(output.name) || (state && state->cache)) continue;
      AddExpectations(imported, output, expected.at(output.name), allowances, test);
      if (HoldsOnlyNans(expected.at(output.name)))
        imported.notes.push_back(Cat(set.name, ": the self-test compares only NaNs for '", output.name, "'"));
    }
    test.name = Cat("Data set ", tests.size() - 1, ".");  // A path would tie the output to a machine.
  }
  return job;
}

}  // namespace onnxcc
