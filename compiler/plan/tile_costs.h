// The cost model of register tiles. A reduction is cut into bands of rows, a band into tiles, and a tile goes
// through the window in steps. One step costs its loads and its arithmetic: the larger of the two on a core
// that overlaps them, and else their sum. For a matrix product on a core that does two loads and two
// multiply-adds in a cycle:
//
//   1 row  by 2 vectors    3 loads,  2 multiply-adds     it waits for the latency of a multiply-add
//   6 rows by 2 vectors    8 loads, 12 multiply-adds     the arithmetic sets the pace, so this one is better
//
// Partial tiles, epilogues, copies of operands, weights that are fetched from flash, and the size of the code
// are charged too.
#pragma once

#include "plan/tile_operands.h"

namespace onnxcc {

// A choice of axes, with the instructions that carry it out. Those and the tile's size are in `tiling`.
struct TileCandidate : TileAxes {
  VectorUnit unit;

  const Dot* dot() const { return tiling.dot; }
  bool UsesDualMacs() const { return dot() && dot()->dual_mac; }
};

class TileCostModel {
 public:
  explicit TileCostModel(const TilingProblem& problem);

  bool FitsRegisters(const TileCandidate& tile, int rows, int vectors) const;
  // Whether the data of each row must first be copied to a buffer, for the dot instruction to read it.
  bool NeedsIm2col(const TileCandidate& tile) const;
  // The cycles for the copies of operands, which do not depend on the size of the tile.
  double CopyCycles(const TileCandidate& tile) const;
  // The candidate's tiling, with its cost and its figures for each term.
  Tiling Priced(const TileCandidate& tile, double copy_cycles) const;

 private:
  // The two halves of a step, in cycles.
  struct StepWork {
    double loads;
    double arithmetic;
  };

  bool MultipliesInOrder(const TileCandidate& tile) const;
  double WeightLoadFactor() const;
  double RegisterPressureCycles(int64_t held, double streamed) const;
  double ScalarPressureCycles(const TileCandidate& tile, int rows, int vectors) const;
  double ExtraPointers(const TileCandidate& tile, double rows) const;
  double OperandLoadCycles(const TileCandidate& tile, double rows, double vectors) const;
  StepWork PlainStep(const TileCandidate& tile, int rows, int vectors) const;
  StepWork DotStep(const TileCandidate& tile, int rows, int vectors) const;
  StepWork DualMacStep(const TileCandidate& tile, int rows, int vectors) const;
  StepWork WorkOfStep(const TileCandidate& tile, int rows, int vectors) const;
  double StepCycles(const TileCandidate& tile, int rows, int vectors) const;
  double TileCycles(const TileCandidate& tile, int64_t rows, int64_t columns) const;
  double BandCycles(const TileCandidate& tile, int64_t rows) const;
  double Im2colCycles(const TileCandidate& tile) const;
  double WeightPasses(const TileCandidate& tile) const;
  double WithPriceOfFlash(const TileCandidate& tile, double cycles) const;

  const TilingProblem& problem_;
  const Target& target_;
  const Costs& costs_;
  int term_operations_;  // Those that decode a weight are not counted.
  int data_operations_;  // The part of them that is done once for each element of a contraction's data.
  int epilogue_operations_;
  double epilogue_extra_cycles_;  // See SlowArithmeticCycles().
  int64_t epilogue_loads_;
  bool has_narrow_loads_;  // The term loads elements of less than 32 bits.
  bool likely_staged_;     // The weights will probably be copied to RAM. See plan/staging.h.
};

}  // namespace onnxcc
