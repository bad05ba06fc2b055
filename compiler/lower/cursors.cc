// A small core has few registers and short displacements. Given `x[i + 0]` to `x[i + 448]` in a loop, C
// compilers keep an address for each and spill them. So each basic block reaches memory through a
// pointer that it sets itself, and that a target's header may hide from the C compiler:
//
//   a = x[i + 400]; b = x[i + 448]    becomes    at = cursor(&x[i + 400]); a = at[0]; b = at[48]
#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <map>

#include "ir/polynomial.h"
#include "ir/tensor.h"
#include "lower/cleanups.h"

namespace onnxcc {
namespace {

// The accesses of a statement that always happen, at positions that the data does not decide. The address of
// any other may be out of bounds, and so cannot become a cursor.
Exprs Accesses(const Statement& statement) {
  Exprs found = Subexpressions(statement.operands);
  if (std::ranges::any_of(found, [](const Expr& e) { return e.Is(Op::kGuarded); })) return {};
  std::erase_if(found, [](const Expr& e) {
    return !(e.Is(Op::kElement) || e.Is(Op::kAddress)) || Bits(e.dtype()) < 8 ||
           e.operand(1).Contains(Op::kLocal);
  });
  return found;
}

int64_t Displacement(const Expr& access) { return Polynomial(access.operand(1)).constant; }

class CursorPlacer {
 public:
  explicit CursorPlacer(KernelContext& context) : context_(context) {}

  void Run(Statements block, Statements& out) {
    streams_.clear();
    for (const Statement& statement : block) {
      for (const Expr& access : Accesses(statement))
        StreamOf(access).displacements.push_back(Displacement(access));
    }
    for (Statement& statement : block) {
      if (statement.kind == Statement::kArray) arrays_.insert(statement.operands[0]);
      const Exprs from = Accesses(statement);
      Exprs to;
      for (const Expr& access : from) to.push_back(ThroughCursor(access, out));
      for (Expr& operand : statement.operands) operand = Substitute(operand, from, to);
      if (SetsPointer(statement)) {
        moving_pointers_.insert(statement.operands[0]);
        for (auto& [key, stream] : streams_) {
          if (key.first == statement.operands[0]) stream.cursors.clear();
        }
      }
      out.push_back(std::move(statement));
    }
  }

 private:
  // The accesses to one pointer at one variable position.
  struct Stream {
    Ints displacements;
    std::map<int64_t, Expr> cursors;  // By their displacements.
  };

  Stream& StreamOf(const Expr& access) {
    return streams_[{access.operand(0), access.operand(1) - Displacement(access)}];
  }

  // The same access through a cursor that reaches it. If there is none yet, one is declared in `out`.
  Expr ThroughCursor(const Expr& access, Statements& out) {
    const Expr& pointer = access.operand(0);
    const int64_t wanted = Displacement(access);
    const Target& target = context_.target();
    const Interval bytes = access.dtype() == DType::kF32 ? target.float_displacements : target.displacements;
    const int64_t size = Bits(access.dtype()) / 8;
    const auto reaches = [&](int64_t from, int64_t to) {
      return bytes.Contains({(to - from) * size, (to - from) * size});
    };
    Stream& stream = StreamOf(access);
    const auto [least, most] = std::ranges::minmax(stream.displacements);
    const bool direct =
        moving_pointers_.contains(pointer) && access.operand(1) == wanted && reaches(0, wanted);
    if (least == most || direct || arrays_.contains(pointer)) return access;

    auto cursor =
        std::ranges::find_if(stream.cursors, [&](const auto& entry) { return reaches(entry.first, wanted); });
    if (cursor == stream.cursors.end()) {
      // The new cursor points at the access from which it reaches most of those that no cursor does yet.
      const auto served = [&](int64_t at) {
        return !reaches(at, wanted) ? 0 : std::ranges::count_if(stream.displacements, [&](int64_t other) {
          return reaches(at, other) && std::ranges::none_of(stream.cursors, [&](const auto& entry) {
                   return reaches(entry.first, other);
                 });
        });
      };
      const int64_t at = std::ranges::max(stream.displacements, {}, served);
      const auto last = stream.cursors.rbegin();
      const Expr address = stream.cursors.empty() ? Address(pointer, access.operand(1) - wanted + at)
                                                  : Address(last->second, at - last->first);
      cursor = stream.cursors.emplace(at, Pointer(context_.NewName("at"), access.dtype(), 0, pointer.range()))
                   .first;
      out.push_back({Statement::kDeclare, {cursor->second, Cursor(address)}});
    }
    return WithOperands(access, {cursor->second, wanted - cursor->first});
  }

  KernelContext& context_;
  absl::flat_hash_set<Expr> moving_pointers_;  // The pointers that the kernel moves itself.
  // The stack pointer reaches these, and gcc -O0 takes a cursor on an unwritten one for a read.
  absl::flat_hash_set<Expr> arrays_;
  absl::flat_hash_map<std::pair<Expr, Expr>, Stream> streams_;
};

}  // namespace

Expr Cursor(const Expr& address) { return Runtime("cursor", address.dtype(), 0, {address}); }

Statements PlaceCursors(KernelContext& context, Statements statements) {
  if (context.target().displacements == Interval{}) return statements;
  CursorPlacer placer(context);
  return RewriteBasicBlocks(std::move(statements),
                            [&](Statements block, Statements& out) { placer.Run(std::move(block), out); });
}

}  // namespace onnxcc
