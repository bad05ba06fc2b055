// What things cost on one core. The planner's estimates read these numbers and know no target by name.
#pragma once

namespace onnxcc {

// In cycles. The Cortex-M tables count instructions, as if each took one.
struct Costs {
  // One step of a register tile takes the larger of its loads and its arithmetic, or the latency of a
  // multiply-add if that is longer. This share of the smaller one and of the loop's own cost comes on top:
  // all of it on a core that does one thing at a time.
  double exposed_share = 1;
  double latency = 0;
  double loop_step = 1;         // The loop's own cost for a step, where several steps make a trip.
  double packed_loop_step = 1;  // The same where a step is a dot instruction or slides along a row.

  double tile = 6;                  // Entering and leaving a tile.
  double combine_lanes = 10;        // Reducing a vector to a scalar.
  double lane = 2;                  // Gathering or scattering one lane.
  double partial_narrow_lane = 0;   // Loading one lane of a partial vector of bytes or halves.
  double transposed_element = 1.3;  // Transposing an operand beforehand.
  double im2col_word = 0.75;        // Copying a vector's worth of an im2col buffer, where it goes by words.
  double im2col_element = 2.5;      // The same, element by element.
  double accumulator_code = 1.5;    // The code of one accumulator in one variant of a tile, once.
  double uncached_load_factor = 2;  // For weights from beyond the first cache.

  double call = 50;           // Starting a kernel on one band or tile of a group.
  double thread_part = 5000;  // The least work that is worth handing to another thread.
  double moved_byte = 0.7;    // Sliding a row back in the workspace of a chain.
  double near_byte = 0;       // Reading a byte from the second cache again.
  double far_byte = 0;        // Reading a byte from beyond the second cache.
  double spilled_byte = 0;    // Writing a byte beyond the second cache and reading it back.
  double near_transform = 0;  // A vector that a Winograd transform writes or reads, within the second cache.
  double far_transform = 0;   // The same beyond it.

  // Bytes of machine code for one operation of a Program. Fitted to gcc -O2, and rather too high than too
  // low.
  int code_bytes = 5;
};

// How code is best written for a core and its C compilers.
struct CodeStyle {
  // Registers that the C compiler needs beside the operands and sums of a dot instruction.
  int spare_registers = 0;
  // Compilers for larger cores group the taps of a sliding tile by sum, and then hold the data of this many.
  int sliding_taps_held = 1;
  int dots_per_trip = 24;
  // A tile with at least this many accumulators takes one step of its window in each trip.
  int rolled_accumulators = 1 << 30;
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
