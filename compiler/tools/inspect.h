// What can be said about a model, whether or not it compiles.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "support/error.h"
#include "tools/job.h"

namespace onnxcc {

struct PortSummary {
  std::string name;
  std::string type;  // "f32[1, N, 8]"
  std::optional<Quantization> quantization;
  std::optional<TensorType> tensor;  // Absent if the model does not compile.
  bool is_state = false;
};

// One reason why the model does not compile.
struct Obstacle {
  std::string problem;
  std::vector<std::string> advice;  // One line each. There may be none.
};

struct Inspection {
  std::string model;
  std::vector<PortSummary> inputs;  // As compiled, or else as the file declares them.
  std::vector<PortSummary> outputs;
  std::vector<PortSummary> replaceable;
  std::vector<std::string> sizes;  // The dimensions that the caller passes, or that the state holds.
  std::vector<Interval> size_ranges;
  std::vector<Terminal> input_values;  // How the model's own inputs and outputs are spread over the ports.
  std::vector<Terminal> output_values;
  std::vector<std::string> notes;
  std::optional<Report> report;  // Absent if a blocker other than a budget stops the model.
  std::vector<Obstacle> blockers;
  std::optional<Fault> fault;  // The fault with which `compile` would fail.
};

Inspection Describe(const Job& job, const Imported& imported, const Report& report);

// Fails only on wrong usage, or if the file cannot be read as a model at all.
Inspection Inspect(const Job& job);

// The ONNX nodes of a kernel: "Conv 'stem', Relu".
std::string NodesText(const Origins& origins);
// Their types alone: "Conv+Relu".
std::string OperatorsText(const Origins& origins);

}  // namespace onnxcc
