// The sliding window of a convolution or a pool.
#pragma once

#include <string_view>

#include "ops/operator.h"

namespace onnxcc {

// Each list has an entry for each spatial axis.
struct Window {
  Shape input;
  Shape kernel;
  Ints strides;
  Ints dilations;
  Exprs pads_before;
  Exprs pads_after;
  Shape output;

  // How far the dilated kernel reaches along an axis.
  Expr Span(int axis) const { return (kernel[axis] - 1) * dilations[axis] + 1; }
  // Where output `position` reads the input for kernel element `tap`. In the padding it is outside `input`.
  Indices Source(const Indices& position, const Indices& tap) const;
};

// What becomes of a last window that reaches past the padded input. ONNX's `ceil_mode` keeps it.
enum class Overhang : uint8_t { kDropped, kKept };

// Reads `strides`, `dilations`, `pads` and `auto_pad`. `input` holds the spatial dimensions only.
Window ReadWindow(const OnnxNode& node, const Shape& input, const Shape& kernel,
                  Overhang overhang = Overhang::kDropped);

// An attribute of `count` integers, none below `least`, which is also their default.
Ints SpatialList(const OnnxNode& node, std::string_view name, size_t count, int64_t least);

// The dimensions, or indices, after those of the batch and the channel.
Exprs Spatial(const Exprs& list);

// Tells the user if the node has both `pads` and an `auto_pad` that overrides them.
void NoteOverriddenPads(const OnnxNode& node);

}  // namespace onnxcc
