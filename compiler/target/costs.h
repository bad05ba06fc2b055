// What things cost on one core. The planner's estimates read these numbers and know no target by name.
#pragma once

#include <cstdint>
#include <limits>

namespace onnxcc {

// Flash behind a small cache of the most recently used lines, each of which is filled a word at a time.
struct Flash {
  int word_bytes = 16;
  int line_bytes = 32;
  int lines = 8;
  double miss = 0;  // The cycles that fetching a word adds. Zero where flash is as fast as RAM.

  int cache_bytes() const { return lines * line_bytes; }
  double cycles_per_byte() const { return miss / word_bytes; }
};

// The figures are in cycles, unless their comments say otherwise.
struct Costs {
  // One step of a register tile takes the larger of its loads and its arithmetic, or the latency of a
  // multiply-add if that is longer. This share of the smaller one and of the loop's own cost comes on top:
  // all of it on a core that does one thing at a time.
  double exposed_share = 1;
  double latency = 0;           // The latency of a multiply-add.
  double loop_step = 1;         // The loop's own cost for a step, where several steps make a trip.
  double packed_loop_step = 1;  // The loop's own cost for a step of dot instructions, or of a sliding tile.
  double load_run = 0;          // What the first of several loads in a row takes beyond the others.
  double spill = 0;             // Storing and reloading a value for which a step has no register.
  // What these take in scalar code beyond the operations that ArithmeticCost() counts for them.
  double mul_high = 0;
  double float_divide = 0;

  double tile = 6;                  // Entering and leaving a tile.
  double combine_lanes = 10;        // Reducing a vector to a scalar.
  double lane = 2;                  // Gathering or scattering one lane.
  double partial_narrow_lane = 0;   // Loading one lane of a partial vector of 8-bit or 16-bit elements.
  double transposed_element = 1.3;  // Copying one element of an operand into another order.

  // Filling an im2col buffer. The first three are for as many elements as the widest vector has lanes.
  double im2col_word = 0.75;    // Bytes that are copied a word at a time.
  double im2col_element = 2.5;  // Elements that are copied one by one.
  double im2col_widened = 1.6;  // Bytes that are widened to 16 bits, four at a time.
  double im2col_row = 0;        // Starting a row of the buffer.

  // The cycles that a kernel may lose to save some flash.
  double accumulator_code = 1.5;  // For the code of one accumulator in one variant of a tile.
  double padding_byte = 0;        // For a byte that only fills up the last panel of the weights.

  // How many times as long a load takes, if the weights are larger than the first cache.
  double uncached_load_factor = 2;

  double call = 50;           // Starting a kernel on one band or tile of a group.
  double thread_part = 5000;  // The least work that is worth handing to another thread.
  double moved_byte = 0.7;    // Moving a byte back in the workspace of a chain.
  double near_byte = 0;       // Reading a byte from the second cache again.
  double far_byte = 0;        // Reading a byte from beyond the second cache.
  double spilled_byte = 0;    // Writing a byte beyond the second cache and reading it back.
  // A Winograd transform's write or read of one vector.
  double near_transform = 0;  // Within the second cache.
  double far_transform = 0;   // Beyond the second cache.

  Flash flash;
  double staged_byte = 0;  // Copying a byte of weights to RAM, apart from fetching it.
  // The cycles that a chip takes for each cycle of the core's timing table. Most of the difference goes into
  // fetching code from flash.
  double board_factor = 1;

  // Bytes of machine code for one operation of a Program, on integers and on floats. They are fitted to
  // gcc -O2, and are rather too high than too low.
  double code_bytes = 5;
  double float_code_bytes = code_bytes;
};

// Where the loads of scalar integer code go. See lower/schedule.cc.
enum class LoadOrder : uint8_t {
  kAny,     // Wherever the C compiler puts them.
  kAtUse,   // Each just before its first use, so that few registers are needed.
  kInRuns,  // Side by side, so that each overlaps the one before it.
  kEarly,   // Between the arithmetic and ahead of their uses, so that the two issue together.
};

// How code is best written for a core and its C compilers.
struct CodeStyle {
  static constexpr int kUnlimited = std::numeric_limits<int>::max();

  // Registers that the C compiler needs beside the operands and sums of a dot instruction.
  int spare_registers = 0;
  // Compilers for larger cores group the taps of a sliding tile by sum, and then hold the data of this many.
  int sliding_taps_held = 1;
  // The dot instructions to aim for in each trip of a loop.
  int dots_per_trip = 24;
  // How many walks, as down the trees of a forest, take their steps in turns.
  int overlapped_walks = 1;
  // The instructions in a trip of a dual-MAC loop and in its tile's epilogue. The loop over tiles then stays
  // within the 1 KB of code that the flash of many Cortex-M4 chips caches.
  int dual_mac_tile = 208;
  // A tile without a dot instruction keeps each trip within both of these.
  int steps_per_trip = 4;
  int terms_per_trip = kUnlimited;
  // A tile with at most this many terms in its whole window has no loop along short axes. A split
  // multiply-add counts twice.
  int unrolled_terms = 0;
  LoadOrder load_order = LoadOrder::kAny;
  // The integer registers that the body of a loop can fill, beside its counter. Unused with LoadOrder::kAny.
  int loop_registers = 13;
  // Whether a fused multiply-add of floats is slower than its two halves.
  bool splits_multiply_add = false;
  // A tile with at least this many accumulators takes one step of its window in each trip.
  int rolled_accumulators = kUnlimited;
  // The elements of a light scalar map in each trip.
  int map_steps_per_trip = 8;
  // A map uses vectors only if each one that is gathered lane by lane serves this many operations.
  int operations_per_gather = 3;
  // Past this much arithmetic, an epilogue is a loop instead of a copy for each accumulator.
  int largest_unrolled_epilogue = 14;
  // Each axis of a map whose edges are peeled triples its code.
  int peeled_map_axes = 0;
  // With few vector registers, loads that several rows share are pinned, or the C compiler reloads them.
  bool pins_shared_loads = false;
  // The C libraries of microcontrollers often copy a byte at a time.
  bool has_fast_memcpy = false;
};

}  // namespace onnxcc
