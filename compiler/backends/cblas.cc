#include <algorithm>

#include "backends/backends.h"
#include "emit/expression.h"
#include "ir/shape.h"
#include "support/text.h"

namespace onnxcc {
namespace {

template <typename T>
T AttributeOr(const SourceNode& node, std::string_view name, T fallback) {
  const auto found = node.attributes.find(name);
  return found == node.attributes.end() ? fallback : std::get<T>(found->second.value);
}

// y[batch..., m, n] = a[batch..., m, k] b[batch..., k, n], where the batches of a and b may be broadcast.
struct Multiplication {
  Multiplication(const SourceNode& node, Shape a, Shape b)
      : transposed_a(AttributeOr<int64_t>(node, "transA", 0) != 0),
        transposed_b(AttributeOr<int64_t>(node, "transB", 0) != 0) {
    if (b.size() == 1) b.emplace_back(1);
    // Against one matrix, all the rows of a batch are one product.
    if (b.size() == 2 && !transposed_a) a = {Product(Part(a, 0, std::ssize(a) - 1)), a.back()};
    if (a.size() == 1) a = Inserted(a, 0, 1);
    while (a.size() < b.size()) a = Inserted(a, 0, 1);
    while (b.size() < a.size()) b = Inserted(b, 0, 1);
    const int64_t rows = std::ssize(a) - 2;
    m = a[rows + transposed_a];
    k = a[rows + !transposed_a];
    n = b[rows + !transposed_b];
    a_batch = Part(a, 0, rows);
    b_batch = Part(b, 0, rows);
    for (int64_t axis = 0; axis < rows; ++axis) batch.push_back(a[axis] == 1 ? b[axis] : a[axis]);
  }

  bool transposed_a;
  bool transposed_b;
  Expr m;
  Expr n;
  Expr k;
  Shape batch;
  Shape a_batch;
  Shape b_batch;
};

// Whether it is known while compiling which axes of `part` are broadcast.
bool Broadcasts(const Shape& part, const Shape& whole) {
  return part.size() <= whole.size() &&
         std::equal(part.rbegin(), part.rend(), whole.rbegin(),
                    [](const Expr& a, const Expr& b) { return a == 1 || a == b; });
}

bool Accepts(const TypedNode& typed, int64_t min_macs) {
  if (typed.node->type == "Gemm" && typed.inputs[0].rank() != 2) return false;
  const DType type = typed.outputs[0].dtype();
  const Multiplication p(*typed.node, typed.inputs[0].shape(), typed.inputs[1].shape());
  const bool has_bias = typed.inputs.size() > 2 && typed.inputs[2].defined();
  // BLAS refuses a matrix without columns.
  return (type == DType::kF32 || type == DType::kF64) && Proven(p.m >= 1 && p.n >= 1 && p.k >= 1) &&
         Broadcasts(p.b_batch, p.batch) && (!has_bias || Broadcasts(typed.inputs[2].shape(), {p.m, p.n})) &&
         !Proven(p.m * p.n * p.k < min_macs);
}

// `body` for each position in `shape`, whose axes are i0, i1 and so on.
std::string Loops(Site& site, const Shape& shape, const std::string& body) {
  std::string out;
  std::string indent = "  ";
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    out += Cat(indent, "for (index_t i", axis, " = 0; i", axis, " < ", site.Size(shape[axis]), "; ++i", axis,
               ")\n");
    indent += "  ";
  }
  return Cat(out, indent, body, ";\n");
}

// Inside such loops, where the block of `size` elements starts.
std::string Position(Site& site, const Shape& shape, const Expr& size) {
  Strings terms;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 1) terms.push_back(Cat("i", axis, " * ", site.Size(Strides(shape)[axis] * size)));
  }
  return terms.empty() ? "0" : Join(terms, " + ");
}

Glue BindProduct(Site& site, const std::string& header) {
  const SourceNode& node = site.region.graph.nodes[0];
  const Edge& a = site.EdgeOf(node.inputs[0]);
  const Edge& b = site.EdgeOf(node.inputs[1]);
  const Edge& y = site.outputs[0];
  const Multiplication p(node, a.type.shape, b.type.shape);
  const DType type = y.type.dtype;
  const auto number = [&](double x) { return Literal(type, FromDouble(x, type)); };
  const auto size = [&](const Expr& e) { return (e.AsInt() ? "" : "(int)") + site.Size(e); };
  const auto matrix = [&](const Edge& edge, const Shape& batch, const Expr& elements) {
    const std::string position = Position(site, batch, elements);
    return position == "0" ? edge.pointer : Cat(edge.pointer, " + ", position);
  };
  const auto flag = [](bool transposed) { return transposed ? "CblasTrans" : "CblasNoTrans"; };

  // BLAS adds to what the output holds, so that starts as the bias.
  std::string body;
  const bool has_bias = node.inputs.size() > 2 && !node.inputs[2].empty();
  if (has_bias) {
    const Edge& bias = site.EdgeOf(node.inputs[2]);
    Shape shape = bias.type.shape;
    while (shape.size() < 2) shape = Inserted(shape, 0, 1);
    body = Loops(site, {p.m, p.n},
                 Cat(y.pointer, "[", Position(site, {p.m, p.n}, 1), "] = ", bias.pointer, "[",
                     Position(site, shape, 1), "]"));
  } else {
    // Some libraries multiply it by a zero beta, which would keep a NaN.
    body = Cat("  memset(", y.pointer, ", 0, sizeof *", y.pointer, " * (size_t)",
               site.Size(Product(y.type.shape)), ");\n");
  }
  const std::string alpha = number(AttributeOr(node, "alpha", 1.0));
  const std::string beta = number(has_bias ? AttributeOr(node, "beta", 1.0) : 1.0);
  const std::string left = matrix(a, p.a_batch, p.m * p.k);
  const std::string right = Cat(matrix(b, p.b_batch, p.k * p.n), ", ", size(p.transposed_b ? p.k : p.n));
  const std::string out = matrix(y, p.batch, p.m * p.n);
  const std::string function = Cat("cblas_", type == DType::kF32 ? "s" : "d", p.m == 1 ? "gemv" : "gemm");
  const Strings arguments = p.m == 1 ? Strings{flag(!p.transposed_b),
                                               size(p.transposed_b ? p.n : p.k),
                                               size(p.transposed_b ? p.k : p.n),
                                               alpha,
                                               right,
                                               left,
                                               "1",
                                               beta,
                                               out,
                                               "1"}
                                     : Strings{flag(p.transposed_a),
                                               flag(p.transposed_b),
                                               size(p.m),
                                               size(p.n),
                                               size(p.k),
                                               alpha,
                                               left,
                                               size(p.transposed_a ? p.m : p.k),
                                               right,
                                               beta,
                                               out,
                                               size(p.n)};
  body += Loops(site, p.batch, Cat(function, "(CblasRowMajor, ", Join(arguments), ")"));
  return {.function = function, .header = header, .body = body + "  return 0;\n"};
}

}  // namespace

Backend CblasBackend(const api::CblasBackend& settings) {
  const auto accepts = [settings](std::span<const TypedNode> match) {
    return Accepts(match[0], settings.min_macs);
  };
  return {.name = "cblas",
          .patterns = {{{"Gemm"}, accepts}, {{"MatMul"}, accepts}},
          .bind = [settings](Site& site) { return BindProduct(site, settings.header); }};
}

}  // namespace onnxcc
