// The register pressure in a basic block, for deciding how early its loads may start.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <utility>
#include <vector>

#include "ir/program.h"

namespace onnxcc {

// Whether a value of this type takes exactly one integer register of a 32-bit core.
bool FitsRegister(DType type);

// The element or the address that `e` loads into an integer register, or undefined if it is no such load.
Expr LoadedPlace(const Expr& e);

// The live ranges of the integer values of a block, with each load at first just before its first use. Time
// counts the statements and the runtime calls inside them. Other operations are taken to need no register of
// their own.
class Liveness {
 public:
  struct Load {
    Expr value;
    int statement;  // The number of the statement that first uses it.
    int time;
  };

  explicit Liveness(const Statements& block);

  const std::vector<Load>& loads() const { return loads_; }

  // Moves a load up to the start of a statement, unless more than `registers` would then be needed. Returns
  // whether it did.
  bool Hoist(const Load& load, int statement, int registers);

 private:
  struct LiveRange {
    int first;
    int last;
  };

  // Advances the time by one operation, which reads these values.
  void Step(const Exprs& read);
  // Adds to `read` the values from which `e` is computed in one step.
  void Visit(const Expr& e, Exprs& read);
  // The same for the outermost operation of a statement, which writes to the statement's own target.
  void VisitRoot(const Expr& e, Exprs& read);

  int now_ = 0;
  std::vector<int> starts_;    // The time at which each statement starts.
  std::vector<int> pressure_;  // How many values are live just after each time.
  absl::flat_hash_map<Expr, LiveRange> ranges_;
  absl::flat_hash_set<std::pair<Expr, int>> visited_;
  std::vector<Load> loads_;
};

}  // namespace onnxcc
