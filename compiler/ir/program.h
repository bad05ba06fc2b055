// The Program is the last form before C: loops, stores and calls over buffers. Its expressions are the same
// Expr as a Graph's, with the operations from Op::kLocal on in place of loads. lower/print.h describes its
// text.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "ir/buffers.h"
#include "ir/graph.h"

namespace onnxcc {

// A variable. With several lanes its type is one of the runtime's vectors, such as f32x8.
Expr Local(const std::string& name, DType type, int lanes = 1, Interval range = {});
// A pointer to `readable` elements whose values lie in `range`. It has no lanes.
Expr Pointer(const std::string& name, DType type, int64_t readable = 0, Interval range = {});
inline bool IsPointer(const Expr& e) { return e.Is(Op::kLocal) && e.lanes() == 0; }
Expr Element(const Expr& pointer, const Expr& offset);  // pointer[offset]
Expr Address(const Expr& pointer, const Expr& offset);  // &pointer[offset]
// `condition ? a : b`. Unlike Select() it evaluates one side only, so it can guard a read of memory.
Expr Guarded(const Expr& condition, const Expr& a, const Expr& b);
// A call of a function from runtime/.
Expr Runtime(const std::string& function, DType type, int lanes, const Exprs& arguments);

struct Statement;
using Statements = std::vector<Statement>;

struct Statement {
  // Each comment starts with the operands of that kind.
  enum Kind : uint8_t {
    kDeclare,  // (variable, value); the variable may be assigned later.
    kDefine,   // (variable or symbol, value); it is never assigned again.
    kArray,    // (pointer): an array on the stack, with as many elements as the pointer can read.
    kAssign,   // (variable or element, value)
    kDo,       // (runtime call)
    kFor,      // (axis or counter, end[, condition]) body
    kSpan,     // (axis, first, end) body
    kWhile,    // (condition) body
    kIf,       // (condition) body, otherwise
    kRun,      // (arguments...) of the kernel of Program::steps[number]. The body holds its faster variants.
    kRunFaster,  // (arguments...) of Program::kernels[number], which runs instead if the machine can.
    kCall,       // Like kRun, of a kernel that calls outside code, which may fail.
    kFail,       // Returns the RunError `number`.
  };

  Kind kind;
  Exprs operands;
  Statements body;
  Statements otherwise;
  int number = 0;

  bool operator==(const Statement&) const = default;
};

inline bool HasBody(const Statement& statement) {
  return statement.kind >= Statement::kFor && statement.kind <= Statement::kIf;
}

// For(), Span() and When() simplify: they drop what is empty or cannot run, and write no loop for one trip.
Statements For(const Expr& axis, Statements body);
// The trips [first, end) of `axis`.
Statements Span(const Expr& axis, const Expr& first, const Expr& end, Statements body);
Statements When(const Expr& condition, Statements body, Statements otherwise = {});
void Append(Statements& to, Statements more);
// Visits nested statements too, each before its bodies.
void ForEachStatement(const Statements& statements, const std::function<void(const Statement&)>& visit);

// One C function. Kernels that compare equal share it.
struct Kernel {
  Exprs parameters;  // Pointers, then run-time sizes.
  Exprs written;     // The pointers that are not const.
  Exprs in_flash;    // Those that point into a flash that plain loads do not reach.
  Statements body;
  int parts = 1;  // With more, the body runs once for each value of PartVariable(), in any order.
  std::optional<size_t> variant;     // An index into Target::variants, if the kernel needs extensions.
  std::string outside;               // The CallOp::function whose glue stands in for the body.
  std::optional<size_t> row_reader;  // The input whose rows the caller's function gives, in place of a body.
  bool operator==(const Kernel&) const = default;
};

inline Expr PartVariable(int parts) { return Local("part", DType::kIndex, 1, {0, parts - 1}); }
// Whether a parameter is a scratch buffer: a pointer of a known size that the kernel writes.
bool IsScratch(const Kernel& kernel, const Expr& parameter);
// The elements from one part's scratch to the next's. They share no cache line.
int64_t ScratchStride(const Expr& scratch);

// What comments and reports say about a call of a kernel.
struct KernelSummary {
  Origins origins;
  std::string shapes;
  std::string schedule;
  int64_t macs = 0;                  // The multiply-accumulates of all its calls together.
  double cycles = 0;                 // The cost model's estimate for all its calls together.
  int64_t calls = 1;                 // In a group, one for each band or tile.
  std::vector<std::string> remarks;  // Why it stayed scalar, or outside a group.
};

// One place in the code that calls a kernel.
struct Step : KernelSummary {
  int kernel;
  std::vector<int> faster_kernels;  // Its variants, the fastest first.
};

struct Program : BufferLayout {
  std::vector<Kernel> kernels;
  std::vector<Step> steps;
  Statements body;
};

// Whether the generated code computes in double. Besides f64 itself, that is so where it quantises to 32
// bits, and where it rounds to a narrow float, except from f32 to 16 bits.
bool UsesDoubles(const Program& program);

}  // namespace onnxcc
