// Common subexpression elimination. Equal expressions are one object, so finding what a basic block shares is
// counting references. Each shared value is named just before its first use, which keeps few of them live:
//
//   acc0 += x[0] * w[k]                t0 = w[k]
//   acc1 += x[1] * w[k]    becomes     acc0 += x[0] * t0
//                                      acc1 += x[1] * t0
//
// A load may be shared across a store: within one block no kernel reads what it has written.
#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <algorithm>

#include "ir/expr_node.h"
#include "lower/cleanups.h"

namespace onnxcc {
namespace {

// A deeper one is named even if it is used once, so that the C stays readable.
constexpr int kDeepestExpression = 5;

bool IsAtom(const Expr& e) { return e.op() <= Op::kSymbol || e.Is(Op::kLocal); }

// An addressing mode does a scale or a displacement for free, so those stay where they are used.
bool MayBeNamed(const Expr& e) {
  const bool scaled_axis = e.dtype() == DType::kIndex && e.Is(Op::kMul) && IsAtom(e.operand(0));
  const bool displaced = e.dtype() == DType::kIndex && e.Is(Op::kAdd) && e.operand(1).Is(Op::kConst);
  return !IsAtom(e) && !e.Is(Op::kAddress) && e.lanes() > 0 && !scaled_axis && !displaced;
}

class Namer {
 public:
  Namer(KernelContext& context, Statements& out) : context_(context), out_(out) {}

  void Run(Statements block) {
    for (const Statement& statement : block) {
      for (const Expr& operand : statement.operands) Count(operand);
      if (statement.kind == Statement::kAssign) assigned_.insert(statement.operands[0]);
    }
    for (Statement& statement : block) {
      const bool assigns = statement.kind == Statement::kAssign;
      const Expr target = assigns ? statement.operands[0] : Expr();
      for (Expr& operand : statement.operands) {
        // A place to store and a call without a result are no values.
        const bool whole =
            statement.kind == Statement::kDo || (assigns && &operand == statement.operands.data());
        operand = whole || (uses_[operand] < 2 && !IsAtom(operand)) ? Rebuilt(operand).e : Named(operand).e;
      }
      out_.push_back(std::move(statement));
      if (target.Is(Op::kLocal))
        absl::erase_if(names_of_changing_, [&](const auto& entry) { return Uses(entry.first, target); });
    }
  }

 private:
  struct Result {
    Expr e;
    int depth = 0;
  };

  void Count(const Expr& e) {
    if (IsAtom(e) || ++uses_[e] > 1) return;
    for (const Expr& operand : e.operands()) Count(operand);
  }

  // `e` with names in place of its operands, where they deserve one. It is interned as it is, not simplified.
  Result Rebuilt(const Expr& e) {
    if (IsAtom(e)) return {e};
    ExprNode node = *e.node();
    int depth = 0;
    for (size_t k = 0; k < node.operands.size(); ++k) {
      // A guarded load must stay behind its guard.
      const Result operand = e.Is(Op::kGuarded) && k == 1 ? Rebuilt(e.operand(k)) : Named(e.operand(k));
      node.operands[k] = operand.e;
      depth = std::max(depth, operand.depth);
    }
    return {Intern(std::move(node)), depth + (e.dtype() != DType::kIndex && !e.Is(Op::kAddress))};
  }

  Result Named(const Expr& e) {
    if (IsAtom(e)) return {e};
    auto& names = ReadsVariable(e) ? names_of_changing_ : names_;
    if (const auto found = names.find(e); found != names.end()) return {found->second};
    const Result rebuilt = Rebuilt(e);
    if (!MayBeNamed(e) || (uses_[e] < 2 && rebuilt.depth < kDeepestExpression)) return rebuilt;
    const Expr name = Local(context_.NewName("t"), e.dtype(), e.lanes(), e.range());
    out_.push_back({Statement::kDefine, {name, rebuilt.e}});
    names[e] = name;
    return {name};
  }

  bool ReadsVariable(const Expr& e) const {
    return std::ranges::any_of(Collect(e, Op::kLocal),
                               [&](const Expr& local) { return assigned_.contains(local); });
  }

  KernelContext& context_;
  Statements& out_;
  absl::flat_hash_map<Expr, int> uses_;
  absl::flat_hash_set<Expr> assigned_;
  absl::flat_hash_map<Expr, Expr> names_;
  absl::flat_hash_map<Expr, Expr> names_of_changing_;  // Each holds until a variable inside it is assigned.
};

}  // namespace

Statements NameTemporaries(KernelContext& context, Statements statements) {
  return RewriteBasicBlocks(std::move(statements), [&](Statements block, Statements& out) {
    Namer(context, out).Run(std::move(block));
  });
}

}  // namespace onnxcc
