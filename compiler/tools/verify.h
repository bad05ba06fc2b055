// Builds the generated code, runs it, and compares its outputs with a reference.
//
// Every data set runs twice, with the arena and the outputs filled beforehand with two different bytes. The
// first run is compared with the reference, and the second must give the same outputs, which shows that
// nothing is read before it is written. Sets of other shapes may need another build of the model.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tools/bench.h"
#include "tools/harness.h"
#include "tools/quantization_error.h"
#include "tools/tolerance.h"

namespace onnxcc {

enum class Reference : uint8_t { kGolden, kEvaluator, kOnnxRuntime };
inline constexpr std::array<const char*, 3> kReferenceNames = {"golden", "evaluator", "onnxruntime"};

struct VerifyOptions {
  Reference reference = Reference::kGolden;  // The evaluator stands in where golden outputs are missing.
  Tolerance tolerance;
  uint64_t seed = 0;  // It chooses the inputs where there is no data.
  bool per_node = false;
  std::string labels;  // An array of the data or a file, if accuracy is wanted.
};

struct SetVerdict {
  std::string name;
  Reference reference = Reference::kGolden;
  std::string failure;  // Why there are no outputs to compare.
  std::vector<Comparison> outputs;
  std::map<std::string, int64_t> sizes_from_data;  // See SizesFromData().

  bool agrees() const;
};

// The result of comparing every tensor that an ONNX node computes.
struct Trace {
  Reference reference = Reference::kEvaluator;
  int64_t tensors = 0;
  std::string failure;
  std::optional<Comparison> first;  // The first tensor that diverges.
  std::string node;                 // The node that computes that tensor.
};

// The shares of right answers.
struct Accuracy {
  int64_t samples = 0;
  double generated = 0;
  double reference = 0;  // With --quantize, that is the float model.
};

struct Verdict {
  std::string target;
  std::string tools;
  std::vector<std::string> notes;
  std::vector<SetVerdict> sets;
  bool carries_state = false;  // Whether each set starts from the state that the one before left.
  std::optional<QuantizationError> quantization;  // With --quantize. The sets then check the integer code.
  std::optional<Accuracy> accuracy;
  std::optional<Trace> trace;
  std::optional<Benchmark> benchmark;  // Only on a board, where one call gives exact figures.

  bool agrees() const;
  std::vector<Comparison> Totals() const;  // For each output, over all sets.
};

Verdict Verify(Job job, const VerifyOptions& options);

}  // namespace onnxcc
