// One call of the model in the test program, and the two files through which onnxcc and that program talk.
// runtime/board/harness.c is the other side. Every number is little-endian and has 64 bits:
//
//   request: the weights file, if any; the length of the calibration loop; the number of trials; and for each
//            trial its poison, nanoseconds, profile, continues, the sizes, and each input after its byte
//            count
//   reply:   the ticks of the calibration loop; and for each trial the status, the overrun buffer, the ticks,
//            the stack, the ticks and calls of each kernel, and the bytes of each output
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "data/data_sets.h"
#include "driver/report.h"

namespace onnxcc {

struct Trial {
  Arguments arguments;
  uint8_t poison = 0xFF;   // What the arena and the outputs hold beforehand.
  double seconds = 0;      // For how long to repeat the call, keeping the least costs.
  bool profile = false;    // Whether to measure each kernel, which slows the whole.
  bool continues = false;  // Whether it keeps the state of the trial before. Otherwise that is reset.
};

// Costs are nanoseconds, or on a board instructions or cycles.
struct KernelCost {
  double cost = 0;
  int64_t calls = 0;
};

struct Outcome {
  std::string failure;          // An error code or an overrun, in words; empty if there was none.
  std::vector<Tensor> results;  // One for each output port, at its capacity; a cache has its actual shape.
  double cost = 0;
  int64_t stack_bytes = 0;  // Measured on a board only.
  std::vector<KernelCost> kernels;
};

// The macro for an error code, such as "KWS_ERR_INDEX".
std::string ErrorName(const Signature& signature, int64_t code);

// The program first times a loop of this many instructions, which shows whether an emulator counts them.
inline constexpr int64_t kCalibrationInstructions = 2'000'000;

// The request without its weights.
std::string EncodeRequest(const Model& model, const std::vector<Trial>& trials,
                          int64_t calibration_instructions = kCalibrationInstructions);

// With `ticks_per_instruction`, the costs become instructions, and a clock that does not keep that rate is
// refused. Fault::kTool if the reply is cut short.
std::vector<Outcome> DecodeReply(std::string_view reply, const Model& model, const Report& report,
                                 const std::vector<Trial>& trials,
                                 std::optional<double> ticks_per_instruction);

}  // namespace onnxcc
