#include "tools/selftest.h"

#include <algorithm>

#include "ir/evaluate.h"
#include "ir/shape.h"
#include "ops/form.h"
#include "support/error.h"
#include "tools/compare.h"
#include "tools/reference.h"

namespace onnxcc {
namespace {

// Golden outputs where the sets have them. A state needs none: it shows in the outputs that follow.
void CompleteByEvaluator(Imported& imported, std::vector<DataSet>& sets) {
  const Model& model = imported.model;
  const auto is_complete = [&](const DataSet& set) {
    return std::ranges::all_of(imported.outputs, [&](const Terminal& output) {
      return set.outputs.contains(output.name) ||
             (model.StateOf(false, output.first_port) && !set.outputs.empty());
    });
  };
  if (std::ranges::all_of(sets, is_complete)) return;
  imported.notes.emplace_back("the self-test's data lacks some outputs, so the evaluator computed them");
  std::vector<Tensor> results;
  for (DataSet& set : sets) {
    const Arguments arguments = WithCarriedState(model, Encode(imported, set), results);
    results = Evaluate(model.Meaning(), arguments.tensors);
    set.outputs.merge(NamedOutputs(imported, arguments.sizes, results));
  }
}

void Expect(const Imported& imported, const Terminal& output, const Data& golden, const Tolerance& tolerance,
            SelfTest& test) {
  const Model& model = imported.model;
  const Form& form = *output.form;
  if (form.kind != Form::kTensor) {
    Unsupported("--selftest compares numeric tensors, but output '", output.name, "' is ", form.Text(),
                "\n  choose other outputs with --outputs");
  }
  Ints dims = golden.tensor.dims();
  if (form.mixed_ranks && dims.size() < form.dims.size()) dims.resize(form.dims.size(), -1);
  bool fits = golden.kind == Data::kTensor && dims.size() == form.dims.size();
  for (size_t axis = 0; fits && axis < dims.size(); ++axis) {
    const auto& [size, bound] = form.dims[axis];
    fits = size.defined() ? Substitute(size, model.sizes, ToShape(test.sizes)) == dims[axis]
                          : dims[axis] <= bound;
  }
  if (!fits || golden.tensor.dtype() != form.dtype) {
    Invalid(test.name, ": output '", output.name, "' is ", TypeText(golden), ", but the model gives ",
            form.Text());
  }
  const Bound bound = BoundFor(golden.tensor, tolerance, RoundingSteps(model.Meaning()));
  test.outputs.push_back({output.first_port, golden.tensor, bound.absolute, bound.relative});
  if (!form.Varies()) return;
  const size_t shape = output.first_port + 1;
  test.outputs.push_back(
      {shape, Tensor::FromInts(model.graph.results[shape].dtype(), {std::ssize(dims)}, dims)});
}

}  // namespace

Job WithSelfTests(Job job, Imported& imported) {
  if (job.self_test_data.empty()) return job;
  std::vector<DataSet> sets = ReadDataSets(job.model, job.self_test_data, job.import);
  if (sets.empty()) Fail(Fault::kUsage, "--selftest: there is no data in ", job.self_test_data[0].string());
  CompleteByEvaluator(imported, sets);
  std::vector<SelfTest>& tests = job.compile.self_tests;
  for (const DataSet& set : sets) {
    AddNew(imported.notes, set.notes);
    Arguments arguments = Encode(imported, set);
    SelfTest& test = tests.emplace_back(SelfTest{set.name, arguments.sizes, std::move(arguments.tensors)});
    for (const Terminal& output : imported.outputs) {
      if (!set.outputs.contains(output.name)) continue;
      Expect(imported, output, set.outputs.at(output.name), {.precision = job.compile.precision.Coarsest()},
             test);
    }
    test.name = Cat("Data set ", tests.size() - 1, ".");  // A path would tie the output to a machine.
  }
  return job;
}

}  // namespace onnxcc
