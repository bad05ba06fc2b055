// The last form before C: loops, stores and calls over buffers.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "ir/graph.h"

namespace onnxcc {

// A variable. With several lanes its type is one of the runtime's vectors, such as f32x8.
Expr Local(const std::string& name, DType type, int lanes = 1, Interval range = {});
// A pointer to `readable` elements whose values lie in `range`. It has no lanes.
Expr Pointer(const std::string& name, DType type, int64_t readable = 0, Interval range = {});
inline bool IsPointer(const Expr& e) { return e.Is(Op::kLocal) && e.lanes() == 0; }
Expr Element(const Expr& pointer, const Expr& offset);
Expr Address(const Expr& pointer, const Expr& offset);
Expr Guarded(const Expr& condition, const Expr& a, const Expr& b);
Expr Runtime(const std::string& function, DType type, int lanes, const Exprs& arguments);

inline constexpr int64_t kCacheLineBytes = 64;

// The `number` of the loop that runs a depth-first chain. To the arena, all of it is one moment.
inline constexpr int kChainLoop = 1;

struct Statement;
using Statements = std::vector<Statement>;

struct Statement {
  enum Kind : uint8_t {
    kDeclare,  // (variable, value); the variable may be assigned later.
    kDefine,   // (variable or symbol, value), for good.
    kArray,    // (pointer): room on the stack for what it can read.
    kAssign,   // (variable or element, value)
    kDo,       // (runtime call)
    kFor,      // (axis or counter, end[, condition]) body
    kSpan,     // (axis, first, end) body
    kIf,       // (condition) body, otherwise
    kRun,      // (arguments...) of the kernel of Program::steps[number]
    kCall,     // Like kRun, of a kernel that calls outside code, which may fail.
    kFail,     // Returns the RunError `number`.
  };

  Kind kind;
  Exprs operands;
  Statements body;
  Statements otherwise;
  int number = 0;

  bool operator==(const Statement&) const = default;
};

// These leave out what cannot run or repeat.
Statements For(const Expr& axis, Statements body);
Statements When(const Expr& condition, Statements body, Statements otherwise = {});
void Append(Statements& to, Statements more);
// Visits nested statements too, each before its bodies.
void ForEachStatement(const Statements& statements, const std::function<void(const Statement&)>& visit);

struct Kernel {
  Exprs parameters;  // Pointers, then run-time sizes.
  Exprs written;     // The pointers that are not const.
  Statements body;
  int parts = 1;        // With more, the body runs once for each value of the variable `part`, in any order.
  std::string outside;  // The CallOp::function whose glue stands in for the body.
  bool operator==(const Kernel&) const = default;
};

bool IsScratch(const Kernel& kernel, const Expr& parameter);
// The elements from one part's scratch to the next's. They share no cache line.
int64_t ScratchStride(const Expr& scratch);

// One call of a kernel, with what comments and reports say about it.
struct Step {
  int kernel;
  Origins origins;
  std::string shapes;
  std::string schedule;
  int64_t macs = 0;      // Of all its bands together.
  int64_t bands = 1;     // The calls that it takes in a depth-first chain.
  bool ordered = false;  // Its writes may meet, so their order matters.
};

struct Buffer {
  enum Place : uint8_t { kArena, kCaller, kWeights };

  Place place;
  Expr pointer;
  std::string name;  // Any text.
  int64_t bytes = 0;
  Tensor contents;  // Of weights.

  // In the arena. Its lifetime is given in Program::steps.
  int arena = 0;
  int64_t offset = 0;
  int first_step = 0;
  int last_step = 0;
  // It may reuse the buffer `over` in the step that ends that one, if it starts `lead` bytes lower.
  int over = -1;
  int64_t lead = 0;
};

// Working memory that the caller passes. There is one for each of the user's pools, or else just one.
struct Arena {
  std::string name = "arena";  // Of its parameter.
  int64_t bytes = 0;
};

struct Program {
  std::vector<Buffer> buffers;
  std::vector<int> inputs;  // The buffers of the model's ports.
  std::vector<int> outputs;
  std::vector<Kernel> kernels;
  std::vector<Step> steps;
  Statements body;
  std::vector<Arena> arenas;
  int64_t overflow = 0;     // The bytes by which the pools are too small.
  int64_t arena_bytes = 0;  // Of all arenas together.
  int64_t arena_lower_bound = 0;
  std::vector<int> peak_buffers;  // Those that are live when the arena is fullest.
};

int64_t WeightBytes(const Program& program);

}  // namespace onnxcc
