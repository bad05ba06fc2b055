// What only old files hold: the experimental operators that ONNX dropped with opset 10 and that ONNX Runtime
// still runs, and the first versions of operators that have changed their form since.
#include <map>

#include "ops/apply.h"
#include "ops/families.h"
#include "ops/nn/layers.h"
#include "ops/operand.h"

namespace onnxcc {
namespace {

Outputs Scale(const OnnxNode& node) { return ExpectFloat(node[0]) * node.Float("scale", 1); }

Outputs ImageScaler(const OnnxNode& node) {
  const Value scaled = Operand(node, 0, 4, "the image") * node.Float("scale", 1);
  const Floats bias = node.FloatList("bias");
  if (bias.empty()) return scaled;
  return AddBias(scaled, Constant(Tensor::FromDoubles(scaled.dtype(), {std::ssize(bias)}, bias)));
}

// The attribute `scale` is the height and width of the result. Without it the far borders decide them.
Outputs Crop(const OnnxNode& node) {
  Value image = Operand(node, 0, 4, "the image");
  const Ints border = node.IntList("border");
  const Ints size = node.IntList("scale");
  if (border.size() != 4) Invalid("the attribute 'border' must list the left, top, right and bottom borders");
  if (!size.empty() && size.size() != 2) Invalid("the attribute 'scale' must list a height and a width");
  for (const Ints* lengths : {&border, &size}) {
    for (const int64_t length : *lengths) {
      if (length < 0 || length > kIndexLimit) Invalid("a border or size cannot be ", length);
    }
  }
  const auto crop = [&](int64_t axis, int64_t before, int64_t after) {
    const Expr kept = size.empty() ? image.dim(axis) - before - after : size[axis - 2];
    image =
        Require(image, kept >= 0 && before + kept <= image.dim(axis), "the region lies outside the image");
    image = Slice(image, axis, before, Max(kept, 0));
  };
  crop(2, border[1], border[3]);
  crop(3, border[0], border[2]);
  return image;
}

// A formula that rewrites its node with `edit`, and then applies the operator `name` of `opset` to it.
auto Upgraded(std::string_view name, int opset, void (*edit)(OnnxNode&) = nullptr) {
  return [=](const OnnxNode& node) {
    OnnxNode upgraded = node;
    upgraded.version = opset;
    if (edit != nullptr) edit(upgraded);
    // It is the later operator that refuses the inputs and attributes that nothing understands.
    node.From(0);
    for (const auto& [attribute, value] : node.attributes) node.MarkRead(attribute);
    return ApplyOperator(*FindOperator(name, opset), std::move(upgraded));
  };
}

void NameTypeByCode(OnnxNode& node) {
  static const std::map<std::string, DType> kTypes = {
      {"FLOAT", DType::kF32}, {"FLOAT16", DType::kF16}, {"DOUBLE", DType::kF64}, {"BOOL", DType::kBool},
      {"INT8", DType::kI8},   {"INT16", DType::kI16},   {"INT32", DType::kI32},  {"INT64", DType::kI64},
      {"UINT8", DType::kU8},  {"UINT16", DType::kU16},  {"UINT32", DType::kU32}, {"UINT64", DType::kU64}};
  const std::string name = node.String("to");
  if (!kTypes.contains(name)) Unsupported("the element type '", name, "' is not supported");
  node.attributes["to"] = static_cast<int64_t>(kTypes.at(name));
}

void JoinChannelsByDefault(OnnxNode& node) { node.attributes.emplace("axis", int64_t{1}); }

void PassShapeAsInput(OnnxNode& node) {
  if (!node.HasAttribute("shape")) Invalid("the attribute 'shape' is missing");
  const Ints shape = node.IntList("shape");
  node.inputs.emplace_back(Constant(Tensor::FromInts(DType::kI64, {std::ssize(shape)}, shape)));
}

void UseRoundedSeluDefaults(OnnxNode& node) {
  node.attributes.emplace("alpha", 1.6732);
  node.attributes.emplace("gamma", 1.0507);
}

// Exporters wrote the list of opset 7 before that opset was out.
void ListScales(OnnxNode& node) {
  if (node.HasAttribute("scales")) return;
  node.attributes["scales"] = Floats{1, 1, node.Float("height_scale"), node.Float("width_scale")};
}

}  // namespace

Operators LegacyOperators() {
  return {
      {"Crop", 1, Crop},
      {"DynamicSlice", 1, Upgraded("Slice", 10)},
      {"ImageScaler", 1, ImageScaler, Operator::kWidened},
      {"Scale", 1, Scale, Operator::kWidened},

      {"BatchNormalization", 1, Upgraded("BatchNormalization", 6)},
      {"Cast", 1, Upgraded("Cast", 6, NameTypeByCode)},
      {"Concat", 1, Upgraded("Concat", 4, JoinChannelsByDefault)},
      {"Dropout", 1, Upgraded("Dropout", 6)},
      {"Reshape", 1, Upgraded("Reshape", 5, PassShapeAsInput)},
      {"Selu", 1, Upgraded("Selu", 6, UseRoundedSeluDefaults)},
      {"Upsample", 1, Upgraded("Upsample", 7, ListScales)},
  };
}

}  // namespace onnxcc
