// Interning and traversal. Each thread has a table of its live nodes, so that equal expressions share one
// node, and a node leaves the table with its last reference. Each node has a bit for every kind of operation
// inside it, which lets a traversal skip the parts that cannot hold what it looks for. The constructors that
// simplify are in simplify.cc.
#include "ir/expr.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <tuple>

#include "ir/expr_node.h"

namespace onnxcc {
namespace {

// What makes two nodes the same. A range counts only for a local, where the other fields do not imply it.
auto KeyOf(const ExprNode& n) {
  const Interval given = n.op == Op::kLocal ? n.range : Interval{};
  return std::tuple_cat(std::tie(n.op, n.dtype, n.payload, n.tensor.result, n.lanes, n.name, n.operands),
                        std::tuple(given.min, given.max));
}

struct NodeHash {
  size_t operator()(const ExprNode* node) const { return node->hash; }
};

struct NodeEqual {
  bool operator()(const ExprNode* a, const ExprNode* b) const { return a == b || KeyOf(*a) == KeyOf(*b); }
};

using Table = absl::flat_hash_set<const ExprNode*, NodeHash, NodeEqual>;

// Never destroyed, so that expressions with static storage may outlive it.
Table& Interned() {
  thread_local Table* const table = new Table;
  return *table;
}

// The operand of an axis or a counter is its extent, which is no part of the formula.
bool IsLeaf(const Expr& e) { return e.operands().empty() || e.Is(Op::kAxis) || e.Is(Op::kSymbol); }

uint64_t Bit(Op op) { return uint64_t{1} << static_cast<int>(op); }

// Enters only the parts that contain one of `kinds`. `memo` may start with replacements, which are not
// entered.
Expr Rebuild(const Expr& e, absl::flat_hash_map<Expr, Expr>& memo, uint64_t kinds,
             const std::function<Expr(const Expr&)>& rewrite) {
  if (!e.defined() || !(e.node()->contents & kinds)) return e;
  if (const auto found = memo.find(e); found != memo.end()) return found->second;
  Expr rebuilt = e;
  if (!IsLeaf(e)) {
    Exprs operands;
    operands.reserve(e.operands().size());
    for (const Expr& operand : e.operands()) operands.push_back(Rebuild(operand, memo, kinds, rewrite));
    if (operands != e.operands()) rebuilt = WithOperands(e, operands);
  }
  if (rewrite) rebuilt = rewrite(rebuilt);
  memo.emplace(e, rebuilt);
  return rebuilt;
}

void Walk(const Expr& e, uint64_t kinds, absl::flat_hash_set<const ExprNode*>& seen, Exprs& found) {
  if (!e.defined() || !(e.node()->contents & kinds) || !seen.insert(e.node()).second) return;
  if (!IsLeaf(e)) {
    for (const Expr& operand : e.operands()) Walk(operand, kinds, seen, found);
  }
  if (Bit(e.op()) & kinds) found.push_back(e);
}

Exprs Find(const Exprs& roots, uint64_t kinds) {
  absl::flat_hash_set<const ExprNode*> seen;
  Exprs found;
  for (const Expr& root : roots) Walk(root, kinds, seen, found);
  return found;
}

}  // namespace

Expr Intern(ExprNode node) {
  // A local's range is part of its key, so it must be final before the look-up.
  if (node.op == Op::kLocal) node.range = DeriveRange(node);
  node.hash = absl::Hash<decltype(KeyOf(node))>()(KeyOf(node));
  if (const auto found = Interned().find(&node); found != Interned().end()) return Expr(*found);
  node.references = 0;
  node.contents = Bit(node.op);
  if (node.op != Op::kAxis && node.op != Op::kSymbol) {
    for (const Expr& operand : node.operands) node.contents |= operand.node()->contents;
  }
  node.range = DeriveRange(node);
  return Expr(*Interned().insert(new ExprNode(std::move(node))).first);
}

bool Before(const Expr& a, const Expr& b) {
  if (a == b) return false;
  const auto head = [](const ExprNode& n) {
    return std::tie(n.op, n.dtype, n.payload, n.tensor.result, n.lanes, n.name);
  };
  if (head(*a.node()) != head(*b.node())) return head(*a.node()) < head(*b.node());
  const auto [left, right] = std::ranges::mismatch(a.operands(), b.operands());
  return right != b.operands().end() && (left == a.operands().end() || Before(*left, *right));
}

Expr::Expr(const ExprNode* node) : node_(node) { ++node_->references; }
Expr::Expr(double value) : Expr(Const(DType::kF64, value)) {}
Expr Expr::Literal(int64_t value) { return ConstBits(DType::kIndex, value); }

Expr::Expr(const Expr& other) : node_(other.node_) {
  if (node_) ++node_->references;
}

Expr& Expr::operator=(Expr other) noexcept {
  std::swap(node_, other.node_);
  return *this;
}

Expr::~Expr() {
  if (!node_ || --node_->references > 0) return;
  Interned().erase(node_);
  delete node_;
}

Op Expr::op() const { return node_->op; }
DType Expr::dtype() const { return node_->dtype; }
int Expr::lanes() const { return node_->lanes; }
const Exprs& Expr::operands() const { return node_->operands; }
Interval Expr::range() const { return node_->range; }
int64_t Expr::payload() const { return node_->payload; }
const std::string& Expr::name() const { return node_->name; }
Value Expr::tensor() const { return node_->tensor; }
bool Expr::Contains(Op kind) const { return node_ && (node_->contents & Bit(kind)); }

std::optional<int64_t> Expr::AsInt() const {
  if (!Is(Op::kConst) || IsFloat(dtype())) return std::nullopt;
  return payload();
}

std::optional<double> Expr::AsDouble() const {
  if (!Is(Op::kConst)) return std::nullopt;
  return ToDouble(payload(), dtype());
}

Expr Transform(const Expr& e, const std::function<Expr(const Expr&)>& rewrite) {
  absl::flat_hash_map<Expr, Expr> memo;
  return Rebuild(e, memo, ~uint64_t{0}, rewrite);
}

Expr Substitute(const Expr& e, const Exprs& from, const Exprs& to) {
  absl::flat_hash_map<Expr, Expr> memo;
  uint64_t kinds = 0;
  for (size_t k = 0; k < from.size(); ++k) {
    // An axis of extent 1 is the constant 0, and other zeros must stay.
    if (from[k].Is(Op::kConst) || from[k] == to[k]) continue;
    memo.emplace(from[k], to[k]);
    kinds |= Bit(from[k].op());
  }
  return Rebuild(e, memo, kinds, nullptr);
}

Exprs Subexpressions(const Exprs& roots) { return Find(roots, ~uint64_t{0}); }
Exprs Collect(const Expr& e, Op kind) { return Find({e}, Bit(kind)); }

bool Uses(const Expr& e, const Expr& part) {
  if (part.Is(Op::kConst)) return false;
  const Exprs candidates = Collect(e, part.op());
  return std::ranges::find(candidates, part) != candidates.end();
}

}  // namespace onnxcc
