#include "ops/nn/window.h"

#include "ir/shape.h"
#include "ops/scope.h"
#include "support/error.h"

namespace onnxcc {

Indices Window::Source(const Indices& position, const Indices& tap) const {
  Indices source;
  for (size_t k = 0; k < input.size(); ++k) {
    source.push_back(position[k] * strides[k] + tap[k] * dilations[k] - pads_before[k]);
  }
  return source;
}

void NoteOverriddenPads(const OnnxNode& node) {
  const std::string mode = node.String("auto_pad", "");
  const bool pads = std::ranges::any_of(node.IntList("pads"), [](int64_t pad) { return pad != 0; });
  if (pads && !mode.empty() && mode != "NOTSET")
    node.scope->Note("auto_pad is ", mode, ", so pads has no effect");
}

Window ReadWindow(const OnnxNode& node, const Shape& input, const Shape& kernel, Overhang overhang) {
  const int rank = static_cast<int>(input.size());
  if (kernel.size() != rank) Invalid("the kernel ", ShapeText(kernel), " does not fit ", ShapeText(input));
  Window window{input, kernel, SpatialList(node, "strides", rank, 1),
                SpatialList(node, "dilations", rank, 1)};
  const Ints pads = SpatialList(node, "pads", 2 * input.size(), 0);
  const std::string mode = node.Choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
  NoteOverriddenPads(node);
  for (int k = 0; k < rank; ++k) {
    const int64_t stride = window.strides[k];
    Expr before = mode == "NOTSET" ? pads[k] : 0;
    Expr after = mode == "NOTSET" ? pads[rank + k] : 0;
    Expr size;
    if (mode.starts_with("SAME")) {
      size = CeilDiv(input[k], stride);
      const Expr total = Max((size - 1) * stride + window.Span(k) - input[k], 0);
      before = mode == "SAME_UPPER" ? total / 2 : CeilDiv(total, 2);
      after = total - before;
    } else {
      const Expr slack = before + input[k] + after - window.Span(k);
      // Rounding up must not add a window that starts in the padding.
      size = overhang == Overhang::kKept ? Min(CeilDiv(slack, stride) + 1, CeilDiv(before + input[k], stride))
                                         : slack / stride + 1;
    }
    if (Proven(kernel[k] < 1) || (Proven(size < 1) && input[k].AsInt() != 0)) {
      Invalid("the kernel ", ShapeText(kernel), " does not fit in ", ShapeText(input));
    }
    window.pads_before.push_back(before);
    window.pads_after.push_back(after);
    window.output.push_back(Max(size, 0));
  }
  return window;
}

Ints SpatialList(const OnnxNode& node, std::string_view name, size_t count, int64_t least) {
  Ints list = node.IntList(name);
  if (list.empty()) list.assign(count, least);
  if (list.size() != count) Invalid("the attribute '", name, "' must have ", count, " elements");
  for (const int64_t item : list) {
    if (item < least || item > kIndexLimit) Invalid("the attribute '", name, "' cannot hold ", item);
  }
  return list;
}

Exprs Spatial(const Exprs& list) { return Part(list, 2); }

}  // namespace onnxcc
