// Plans and lowers a graph that is given as IR text.
#pragma once

#include <string>
#include <string_view>

#include "ir/text.h"
#include "lower/lower.h"
#include "lower/print.h"
#include "lower/verify.h"
#include "plan/planner.h"

namespace onnxcc {

inline Program Lowered(std::string_view text, std::string_view target = "generic") {
  Program program = Lower(PlanModel(Parse(text), FindTarget(target), {}).run, FindTarget(target));
  VerifyProgram(program);
  return program;
}

// The text of the kernels, without the run function. It starts with a new line, as a raw string does.
inline std::string KernelText(std::string_view text, std::string_view target = "generic") {
  const std::string program = PrintProgram(Lowered(text, target));
  return "\n" + program.substr(0, program.rfind("run {"));
}

}  // namespace onnxcc
