#include "tools/seeded_inputs.h"

#include <algorithm>
#include <random>

#include "import/ties.h"
#include "ir/shape.h"

namespace onnxcc {
namespace {

// The standard fixes the engine's numbers but not those of its distributions, so none is used.
Scalar RandomElement(DType type, std::mt19937_64& random) {
  if (IsFloat(type)) return FromDouble(static_cast<double>(random() >> 11) * 0x1p-52 - 1, type);
  const Interval range = Bits(type) <= 8 ? RangeOf(type) : Interval{0, 1};
  return range.min + static_cast<int64_t>(random() % (range.max - range.min + 1));
}

// Fills the list's column, or the whole tensor, with its categories. An encoder may refuse any other value.
void DrawCategories(const PortList& list, Tensor& tensor, std::mt19937_64& random) {
  Ints dims = tensor.dims();
  const int64_t width = list.is_text ? dims.back() : 1;
  if (list.is_text) dims.pop_back();
  const int64_t step = list.column && !dims.empty() ? dims.back() : 1;
  for (int64_t k = list.column.value_or(0); k < ElementCount(dims); k += step) {
    const std::string& item = list.items[random() % list.items.size()];
    if (!list.is_text) {
      tensor.Set(k, Convert(std::stoll(item), DType::kI64, tensor.dtype()));
      continue;
    }
    for (int64_t byte = 0; byte < width; ++byte)
      tensor.Set(k * width + byte, byte < std::ssize(item) ? static_cast<uint8_t>(item[byte]) : 0);
  }
}

// Each size is at its bound, except that caches are empty. A size that the graph ties to the length of a
// cache, such as that of an attention mask, gets the value that follows from this.
Ints SeededSizes(const Model& model) {
  Ints sizes = Capacities(model.sizes);
  for (const Feedback& state : model.states) {
    if (state.cache) sizes[state.cache->size] = 0;
  }
  if (sizes == Capacities(model.sizes)) return sizes;
  for (const Expr& equation : SizeEquations(model.graph)) {
    const auto is_passed = [&](const Expr& symbol) { return std::ranges::count(model.sizes, symbol) > 0; };
    if (!std::ranges::all_of(Collect(equation, Op::kSymbol), is_passed)) continue;
    for (size_t k = 0; k < sizes.size(); ++k) {
      if (model.CacheOfLength(k)) continue;
      const std::optional<Expr> value = Solved(equation, model.sizes[k]);
      if (!value) continue;
      const int64_t size = DimsAt(model, {*value}, sizes)[0];
      if (model.sizes[k].range().Contains({size, size})) sizes[k] = size;
    }
  }
  return sizes;
}

}  // namespace

Arguments SeededArguments(const Model& model, uint64_t seed) {
  std::mt19937_64 random(seed);
  Arguments arguments{.sizes = SeededSizes(model)};
  for (const Value parameter : model.graph.parameters) {
    Tensor& tensor =
        arguments.tensors.emplace_back(parameter.dtype(), DimsAt(model, parameter.shape(), arguments.sizes));
    for (int64_t k = 0; k < tensor.size(); ++k) tensor.Set(k, RandomElement(tensor.dtype(), random));
    const Port& port = model.inputs[arguments.tensors.size() - 1];
    for (const PortList& list : port.lists) {
      if (list.is_categories && list.is_text == port.is_text && tensor.size() > 0)
        DrawCategories(list, tensor, random);
    }
  }
  return arguments;
}

}  // namespace onnxcc
