// A recursive descent over the text that ir/text.h describes. It builds each node as it is written, with
// AddNode(), and leaves it to Verify() to find those that are ill-formed.
#include <algorithm>
#include <utility>

#include "ir/builder.h"
#include "ir/expr_parser.h"
#include "ir/keywords.h"
#include "ir/text.h"
#include "ir/verify.h"
#include "support/error.h"

namespace onnxcc {
namespace {

constexpr int kDeepestRegion = 100;

class GraphParser {
 public:
  explicit GraphParser(Scanner& in) : in_(in), expressions_(in, scope_) {}

  Graph Run() {
    in_.Take();
    while (in_.Accept("size")) SymbolDefinition();
    in_.Expect("graph");
    Graph graph = Region();
    if (!in_.token().empty()) in_.Expected("the end");
    return graph;
  }

 private:
  Expr SymbolDefinition() {
    const std::string name = in_.TakeWord();
    in_.Expect("in");
    Ints ends;
    in_.List("[", "]", [&] { ends.push_back(in_.TakeInteger()); });
    if (ends.size() != 2 || ends[0] > ends[1]) Invalid("the range of '", name, "' is not [least, greatest]");
    return scope_.names[name] = Symbol(name, {ends[0], ends[1]});
  }

  std::pair<std::string, TensorType> Declaration() {
    if (!in_.AtTensor()) in_.Expected("a tensor's name");
    const std::string name = in_.Take();
    in_.Expect(":");
    const DType dtype = expressions_.Type();
    return {name, {dtype, expressions_.List()}};
  }

  void Bind(const std::string& name, Value value) {
    if (!scope_.tensors.emplace(name, value).second) Invalid(name, " is defined twice");
  }

  Graph Region() {
    if (++depth_ > kDeepestRegion) Invalid("the regions are nested too deeply");
    const GraphBuilder builder;
    auto outer_tensors = std::exchange(scope_.tensors, {});
    in_.List("(", ")", [&] {
      const auto [name, type] = Declaration();
      Bind(name, Parameter(type));
    });
    in_.Expect("{");
    Values all;
    while (!in_.Accept("return")) {
      for (const Value value : Statement().values()) all.push_back(value);
    }
    Graph graph = builder.Finish(all);
    graph.results.clear();
    while (in_.AtTensor()) {
      graph.results.push_back(expressions_.TensorName());
      if (!in_.Accept(",")) break;
    }
    in_.Expect("}");
    scope_.tensors = std::move(outer_tensors);
    --depth_;
    return graph;
  }

  const Node& Statement() {
    std::vector<std::string> names;
    std::vector<TensorType> types;
    Values inputs;
    Node::Kind kind;
    if (Head("size", inputs, "as")) {
      kind = SizeOp{SymbolDefinition()};
    } else {
      do {
        auto [name, type] = Declaration();
        names.push_back(std::move(name));
        types.push_back(std::move(type));
      } while (in_.Accept(","));
      in_.Expect("=");
      kind = Kind(types[0], inputs);
    }
    scope_.extents.clear();
    scope_.accumulator = scope_.state = std::nullopt;
    const OriginScope origins(in_.Accept("from") ? OriginList() : Origins());
    const Node& node = AddNode(std::move(kind), inputs, types);
    for (int k = 0; k < names.size(); ++k) Bind(names[k], node.value(k));
    return node;
  }

  Origins OriginList() {
    Origins origins;
    do {
      const std::string first = in_.AtWord() ? in_.Take() : in_.TakeString();
      origins.push_back(in_.token().starts_with('"') ? Origin{first, in_.TakeString()} : Origin{"", first});
    } while (in_.Accept(","));
    return origins;
  }

  template <size_t N>
  int OneOf(const std::string_view (&words)[N]) {
    const auto* found = std::ranges::find(words, in_.token());
    if (found == words + N) in_.Expected(Join(words, " or "));
    in_.Take();
    return static_cast<int>(found - words);
  }

  // Reads `word(inputs) next`, if that is what follows.
  bool Head(std::string_view word, Values& inputs, std::string_view next = "") {
    if (!in_.Accept(word)) return false;
    in_.List("(", ")", [&] { inputs.push_back(expressions_.TensorName()); });
    if (!next.empty()) in_.Expect(next);
    return true;
  }

  Node::Kind Kind(const TensorType& type, Values& inputs) {
    if (in_.Accept("constant")) return ConstantBody(type);
    if (Head("reshape", inputs)) return ReshapeOp{};
    if (Head("concat", inputs, "axis")) return ConcatOp{static_cast<int>(in_.TakeInteger())};
    if (Head("update", inputs, "over")) return UpdateBody(type.dtype, inputs);
    if (Head("sort", inputs)) return SortOp{};
    if (Head("check", inputs, "else")) return CheckOp{static_cast<RunError>(OneOf(kRunErrorWords) + 1)};
    if (Head("if", inputs)) return IfBody();
    if (Head("loop", inputs, "for")) return LoopBodyOf(/*conditional=*/false);
    if (Head("while", inputs, "for")) return LoopBodyOf(/*conditional=*/true);
    if (Head("call", inputs)) return CallOp{in_.TakeString(), in_.Accept("scratch") ? in_.TakeInteger() : 0};
    return ComputeBody(type);
  }

  // A literal takes the type that its place asks for.
  Expr ExpressionOf(DType type) {
    const Expr e = expressions_.Expression();
    const bool literal = e.Is(Op::kConst) && (e.dtype() == DType::kIndex || e.dtype() == DType::kF64);
    return literal || e.dtype() == DType::kIndex ? Cast(type, e) : e;
  }

  ConstantOp ConstantBody(const TensorType& type) {
    std::vector<Scalar> elements;
    in_.List("{", "}", [&] {
      if (in_.token() == "...") Invalid("the elements of this constant were left out in printing");
      elements.push_back(expressions_.Literal(type.dtype));
    });
    const std::optional<Ints> dims = StaticDims(type.shape);
    if (!dims || ElementCount(*dims) != std::ssize(elements)) {
      Invalid(elements.size(), " elements for the shape ", ShapeText(type.shape));
    }
    Tensor tensor(type.dtype, *dims);
    for (int64_t k = 0; k < tensor.size(); ++k) tensor.Set(k, elements[k]);
    return {tensor};
  }

  ComputeOp ComputeBody(const TensorType& type) {
    ComputeOp op;
    if (in_.Accept("reduce")) {
      op.reducer = static_cast<Reducer>(OneOf(kReducerWords));
      op.window = expressions_.List();
      scope_.extents = Joined(type.shape, op.window);
      op.term = expressions_.Expression();
      scope_.accumulator = op.term.dtype();
      op.result = Accumulator(op.term.dtype());
      if (!in_.Accept("then")) return op;
    }
    scope_.extents = type.shape;
    op.result = ExpressionOf(type.dtype);
    return op;
  }

  UpdateOp UpdateBody(DType type, const Values& inputs) {
    if (inputs.size() != 1) Invalid("an update starts from one tensor");
    UpdateOp op;
    op.domain = scope_.extents = expressions_.List();
    scope_.state = type;
    in_.Expect("at");
    for (const Expr& index : expressions_.List()) op.indices.push_back(Cast(DType::kIndex, index));
    in_.Expect("put");
    op.value = ExpressionOf(type);
    op.guard = in_.Accept("when") ? expressions_.Expression() : Bool(true);
    if (in_.Accept("walking")) {
      in_.Expect("below");
      op.walks_below = in_.TakeInteger();
    }
    return op;
  }

  IfOp IfBody() {
    Graph then_branch = Region();
    in_.Expect("else");
    return {std::move(then_branch), Region()};
  }

  LoopOp LoopBodyOf(bool conditional) {
    const std::string name = in_.TakeWord();
    in_.Expect("<");
    const Expr trips = expressions_.Expression();
    in_.Expect("do");
    const Expr counter = scope_.names[name] = Counter(name, trips);
    return {counter, trips, conditional, Region()};
  }

  Scanner& in_;
  TextScope scope_;
  ExprParser expressions_;
  int depth_ = 0;
};

}  // namespace

Graph Parse(std::string_view text) {
  // The builders report ill-typed operands as faults of the compiler. Here they are faults of the text.
  Scanner in(text);
  Graph graph;
  try {
    graph = GraphParser(in).Run();
  } catch (const Error& error) {
    Invalid("line ", in.line(), ": ", error.what());
  }
  try {
    Verify(graph);
  } catch (const Error& error) {
    Invalid(error.what());
  }
  return graph;
}

}  // namespace onnxcc
