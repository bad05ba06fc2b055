// --backend cblas: a Gemm or a MatMul becomes a call of BLAS inside loops over its batch. The output is first
// filled with the bias, or with zeros, and BLAS adds the product to it. f32[2, 3] times f32[3, 4] gives:
//
//   memset(y, 0, sizeof *y * (size_t)8);
//   cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, 2, 4, 3, 1.0f, a, 3, b, 4, 1.0f, y, 4);
#include <absl/strings/str_replace.h>
#include <absl/strings/substitute.h>

#include <algorithm>

#include "backends/backends.h"
#include "emit/expression.h"
#include "ir/shape.h"
#include "support/text.h"

namespace onnxcc {
namespace {

constexpr const char* kGemmArguments =
    "${op_a}, ${op_b}, ${m}, ${n}, ${k}, ${alpha}, ${a}, ${lda}, ${b}, ${ldb}, ${beta}, ${y}, ${n}";
// A single row times B is the transpose of B times a vector.
constexpr const char* kGemvArguments =
    "${op_b_transposed}, ${b_rows}, ${ldb}, ${alpha}, ${b}, ${ldb}, ${a}, 1, ${beta}, ${y}, 1";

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

bool BlasAccepts(const TypedNode& typed, int64_t min_macs) {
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
    out +=
        indent + absl::Substitute("for (index_t i$0 = 0; i$0 < $1; ++i$0)\n", axis, site.Size(shape[axis]));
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

bool HasBias(const SourceNode& node) { return node.inputs.size() > 2 && !node.inputs[2].empty(); }

// Without a bias the output is still cleared: some libraries multiply it by a zero beta, which keeps a NaN.
std::string InitializeOutput(Site& site, const SourceNode& node, const Multiplication& p) {
  const Edge& y = site.outputs[0];
  if (!HasBias(node))
    return absl::Substitute("  memset($0, 0, sizeof *$0 * (size_t)$1);\n", y.pointer,
                            site.Size(Product(y.type.shape)));
  const Edge& bias = site.EdgeOf(node.inputs[2]);
  Shape shape = bias.type.shape;
  while (shape.size() < 2) shape = Inserted(shape, 0, 1);
  const std::string from = Position(site, shape, 1);
  const std::string to = Position(site, {p.m, p.n}, 1);
  return Loops(site, {p.m, p.n}, absl::Substitute("$0[$1] = $2[$3]", y.pointer, to, bias.pointer, from));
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
  const auto op = [](bool transposed) { return transposed ? "CblasTrans" : "CblasNoTrans"; };

  std::string body = InitializeOutput(site, node, p);
  const bool is_single_row = p.m == 1;
  const std::vector<std::pair<std::string, std::string>> values = {
      {"${alpha}", number(AttributeOr(node, "alpha", 1.0))},
      {"${beta}", number(HasBias(node) ? AttributeOr(node, "beta", 1.0) : 1.0)},
      {"${op_a}", op(p.transposed_a)},
      {"${op_b}", op(p.transposed_b)},
      {"${op_b_transposed}", op(!p.transposed_b)},
      {"${a}", matrix(a, p.a_batch, p.m * p.k)},
      {"${ldb}", size(p.transposed_b ? p.k : p.n)},
      {"${b}", matrix(b, p.b_batch, p.k * p.n)},
      {"${y}", matrix(y, p.batch, p.m * p.n)},
      {"${m}", size(p.m)},
      {"${n}", size(p.n)},
      {"${k}", size(p.k)},
      {"${lda}", size(p.transposed_a ? p.m : p.k)},
      {"${b_rows}", size(p.transposed_b ? p.n : p.k)}};
  const std::string arguments = absl::StrReplaceAll(is_single_row ? kGemvArguments : kGemmArguments, values);
  const std::string_view precision = type == DType::kF32 ? "s" : "d";
  const std::string function = Cat("cblas_", precision, is_single_row ? "gemv" : "gemm");
  body += Loops(site, p.batch, absl::Substitute("$0(CblasRowMajor, $1)", function, arguments));
  return {.function = function, .header = header, .body = body + "  return 0;\n"};
}

}  // namespace

Backend CblasBackend(const api::CblasBackend& settings) {
  const auto accepts = [settings](std::span<const TypedNode> match) {
    return BlasAccepts(match[0], settings.min_macs);
  };
  return {.name = "cblas",
          .patterns = {{{"Gemm"}, accepts}, {{"MatMul"}, accepts}},
          .bind = [settings](Site& site) { return BindProduct(site, settings.header); }};
}

}  // namespace onnxcc
