// Collects the kernels of a Program, and writes the calls of them.
#pragma once

#include <absl/container/flat_hash_map.h>

#include "ir/plan.h"
#include "lower/kernel.h"
#include "target/target.h"

namespace onnxcc {

class Assembler {
 public:
  Assembler(const Plan& plan, const Target& target);
  const Target& target() const { return target_; }

  // A pointer to `type` at the view's offset, which counts elements of `unit`.
  Expr AddressOf(const View& view, DType type, DType unit) const;
  Expr ScalarAt(const View& view) const;
  // Adds a table of small numbers to the weights, in the narrowest type that holds them. Returns its pointer.
  Expr AddTable(const Ints& dims, const Ints& values, const std::string& name);

  // Lowers a step, for each variant of the target, and returns the call of it. Equal kernels share a
  // function.
  Statement CallKernel(const KernelStep& step);
  Statement CallOutside(const CallStep& step);

  Program Finish(Statements body) &&;

 private:
  Statement ReadRows(const KernelStep& step);
  Exprs ArgumentsOf(const LoweredKernel& lowered) const;
  int AddKernel(Kernel kernel);
  Statement AddStep(Statement::Kind kind, Kernel kernel, KernelSummary summary, Exprs arguments);

  const Target& target_;
  Program program_;
  absl::flat_hash_map<Exprs, std::vector<int>> kernels_;  // Their numbers, by the operands in their bodies.
};

// The loop over a chain's table.
Statements LowerChain(Assembler& assembler, const ChainStep& chain);

}  // namespace onnxcc
