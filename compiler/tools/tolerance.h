// How far each output of a model may be from its reference. docs/verifying.md has the rules.
//
// An allowance has three parts. The bound (error_bounds.h) follows from the expected values and from what
// lies upstream of the output. Rounding noise and near ties are measured, by running the evaluator on the
// same inputs (perturbed_runs.h).
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tools/compare.h"
#include "tools/dataflow.h"
#include "tools/reference.h"

namespace onnxcc {

// What the user gave. A float may differ by atol + rtol * |expected|, and a quantised integer by `steps`.
struct Tolerance {
  std::optional<double> atol;
  std::optional<double> rtol;
  std::optional<int64_t> steps;
};

// For each output, by name, the allowances of its Leaves().
using Allowances = std::map<std::string, std::vector<Allowance>>;

class Tolerances {
 public:
  // `imported` must outlive it.
  Tolerances(const Imported& imported, const Precision& precision, Tolerance given = {});

  // The whole allowance of each of the model's outputs that is in `expected`.
  Allowances For(const Arguments& arguments, const NamedData& expected) const;

  // Compares all outputs, in the model's order. It runs the evaluator only while some output disagrees.
  std::vector<Comparison> Compare(const Arguments& arguments, const NamedData& actual,
                                  const NamedData& expected) const;

 private:
  // One output, while its allowance is worked out.
  struct CheckedOutput {
    const Terminal* terminal;
    Values ports;
    Upstream upstream;
    std::vector<const Data*> expected;  // Its leaves.
    std::vector<Allowance> allowances;
  };
  using CheckedOutputs = std::vector<CheckedOutput*>;
  // Whether the allowance of an output is still too small.
  using Unsettled = std::function<bool(const CheckedOutput&)>;

  static Values PortsOf(const CheckedOutputs& selection);
  // The outputs that `expected` has, with only the first part of their allowances.
  std::vector<CheckedOutput> WithBounds(const NamedData& expected) const;
  // Adds the measured parts, until no output is unsettled or the runs are used up.
  void Widen(const Arguments& arguments, std::vector<CheckedOutput>& all, const Unsettled& unsettled) const;
  void AllowForTies(const Arguments& arguments, const CheckedOutputs& selection,
                    const Unsettled& unsettled) const;
  void AllowForNoise(const Arguments& arguments, const CheckedOutputs& selection,
                     const Unsettled& unsettled) const;

  const Imported& imported_;
  Dataflow dataflow_;
  Tolerance given_;
};

}  // namespace onnxcc
