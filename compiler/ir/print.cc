// Prints a Graph in the text that ir/text.h describes. The sizes that the caller passes are discovered on the
// way, and their declarations are put in front at the end.
#include <map>
#include <sstream>
#include <variant>

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include "ir/expr_text.h"
#include "ir/keywords.h"
#include "ir/text.h"
#include "support/text.h"

namespace onnxcc {
namespace {

class GraphPrinter {
 public:
  explicit GraphPrinter(const PrintOptions& options) : options_(options) {}

  std::string Run(const Graph& graph) {
    out_ << "graph ";
    Region(graph);
    const auto declaration = [](const auto& size) { return size.second; };
    return Cat(Join(sizes_, "", declaration), out_.str(), "\n");
  }

 private:
  static std::string Quoted(const std::string& text) { return Cat('"', absl::CEscape(text), '"'); }
  static std::string Range(const Expr& e) { return Cat(" in [", e.range().min, ", ", e.range().max, "]"); }

  std::string Define(const Expr& symbol) {
    std::string stem = symbol.Is(Op::kSymbol) ? symbol.name() : "k";
    std::replace_if(
        stem.begin(), stem.end(), [](char c) { return !absl::ascii_isalnum(c); }, '_');
    if (stem.empty() || absl::ascii_isdigit(stem[0]) || IsReservedWord(stem)) stem = "_" + stem;
    std::string name = stem;
    while (!taken_.insert(name).second) name = Cat(stem, "_", ++suffixes_[stem]);
    return symbols_[symbol] = name;
  }

  // A symbol that no node has defined is one of the caller's sizes.
  std::string Use(const Expr& symbol) {
    if (!symbols_.contains(symbol))
      sizes_[symbol.payload()] = Cat("size ", Define(symbol), Range(symbol), "\n");
    return symbols_[symbol];
  }

  std::string Use(Value value) const {
    const auto found = numbers_.find(value);
    return found == numbers_.end() ? "%?" : Cat("%", found->second);
  }

  std::string Uses(const Values& values) const {
    return Join(values, ", ", [&](Value value) { return Use(value); });
  }

  std::string Text(const Expr& e) {
    return ExprText(e, {[&](Value value) { return Use(value); }, [&](const Expr& s) { return Use(s); }});
  }

  std::string List(const Exprs& list) {
    return Cat("[", Join(list, ", ", [&](const Expr& e) { return Text(e); }), "]");
  }

  std::string Definitions(const Values& values) {
    return Join(values, ", ", [&](Value value) {
      numbers_[value] = next_number_++;
      return Cat(Use(value), ": ", value.dtype(), List(value.shape()));
    });
  }

  void NewLine() { out_ << "\n" << std::string(2 * depth_, ' '); }

  void Region(const Graph& graph) {
    out_ << "(" << Definitions(graph.parameters) << ") {";
    ++depth_;
    for (const auto& node : graph.nodes) {
      if (node->As<ParameterOp>()) continue;
      NewLine();
      if (!node->types.empty()) out_ << Definitions(node->values()) << " = ";
      std::visit([&](const auto& op) { Body(op, *node); }, node->kind);
      if (options_.origins && !node->origins.empty())
        out_ << " from " << Join(node->origins, ", ", OriginText);
    }
    NewLine();
    out_ << (graph.results.empty() ? "return" : "return ") << Uses(graph.results);
    --depth_;
    NewLine();
    out_ << "}";
  }

  static std::string OriginText(const Origin& origin) {
    const std::string& type = origin.type;
    if (type.empty()) return Quoted(origin.name);
    const bool is_word =
        absl::ascii_isalpha(type[0]) && std::all_of(type.begin(), type.end(), absl::ascii_isalnum);
    return Cat(is_word ? type : Quoted(type), " ", Quoted(origin.name));
  }

  void Head(std::string_view word, const Values& inputs) { out_ << word << "(" << Uses(inputs) << ")"; }

  void Body(const ParameterOp& /*op*/, const Node& /*node*/) {}

  void Body(const ConstantOp& op, const Node& /*node*/) {
    out_ << "constant {";
    if (op.tensor.size() > options_.most_elements) {
      out_ << "...";
    } else {
      for (int64_t k = 0; k < op.tensor.size(); ++k) {
        out_ << (k == 0 ? "" : ", ") << ScalarText(op.tensor.At(k), op.tensor.dtype());
      }
    }
    out_ << "}";
  }

  void Body(const ComputeOp& op, const Node& /*node*/) {
    if (op.term.defined()) {
      out_ << "reduce " << kReducerWords[static_cast<int>(op.reducer)] << " " << List(op.window) << " "
           << Text(op.term);
      if (op.result.Is(Op::kAccumulator)) return;
      out_ << " then ";
    }
    out_ << Text(op.result);
  }

  void Body(const ReshapeOp& /*op*/, const Node& node) { Head("reshape", node.inputs); }

  void Body(const ConcatOp& op, const Node& node) {
    Head("concat", node.inputs);
    out_ << " axis " << op.axis;
  }

  void Body(const UpdateOp& op, const Node& node) {
    Head("update", {node.inputs[0]});
    out_ << " over " << List(op.domain) << " at " << List(op.indices) << " put " << Text(op.value);
    if (!Proven(op.guard)) out_ << " when " << Text(op.guard);
    if (op.walks_below != 0) out_ << " walking below " << op.walks_below;
  }

  void Body(const SortOp& /*op*/, const Node& node) { Head("sort", node.inputs); }

  void Body(const SizeOp& op, const Node& node) {
    Head("size", node.inputs);
    out_ << " as " << Define(op.symbol) << Range(op.symbol);
  }

  void Body(const CheckOp& op, const Node& node) {
    Head("check", node.inputs);
    out_ << " else " << kRunErrorWords[static_cast<int>(op.error) - 1];
  }

  void Body(const IfOp& op, const Node& node) {
    Head("if", node.inputs);
    out_ << " ";
    Region(op.then_branch);
    out_ << " else ";
    Region(op.else_branch);
  }

  void Body(const LoopOp& op, const Node& node) {
    Head(op.conditional ? "while" : "loop", node.inputs);
    out_ << " for " << Define(op.counter) << " < " << Text(op.trips) << " do ";
    Region(op.body);
  }

  void Body(const CallOp& op, const Node& node) {
    Head("call", node.inputs);
    out_ << " " << Quoted(op.function);
    if (op.scratch_bytes > 0) out_ << " scratch " << op.scratch_bytes;
  }

  const PrintOptions& options_;
  std::map<int64_t, std::string> sizes_;  // In the order of creation, so that polynomials read back alike.
  std::ostringstream out_;
  size_t depth_ = 0;
  int next_number_ = 0;
  absl::flat_hash_map<Value, int> numbers_;
  absl::flat_hash_map<Expr, std::string> symbols_;
  absl::flat_hash_set<std::string> taken_;
  absl::flat_hash_map<std::string, int> suffixes_;
};

}  // namespace

std::string Print(const Graph& graph, const PrintOptions& options) {
  return GraphPrinter(options).Run(graph);
}

}  // namespace onnxcc
