// The new state is written over the old one if no statement needs the old one by then. That is read off the
// finished statements, so it holds whatever views and fusions they came from. Otherwise the new state is
// built in the arena, and copied at the end.
#include "lower/state.h"

#include <algorithm>

#include "analysis/storage.h"

namespace onnxcc {
namespace {

// In how many operands of the statement, or of those inside it, the pointer occurs.
int64_t Mentions(const Statement& statement, const Expr& pointer) {
  int64_t count = std::ranges::count_if(statement.operands, [&](const Expr& e) { return Uses(e, pointer); });
  for (const Statements* block : {&statement.body, &statement.otherwise}) {
    for (const Statement& inner : *block) count += Mentions(inner, pointer);
  }
  return count;
}

// Whether each new element needs, of the old state, only the element that it replaces.
bool UpdatesElementwise(Value before, Value after) {
  return after.node->As<ComputeOp>() && std::ranges::count(after.node->inputs, before) > 0 &&
         CanOverwrite(*after.node, before);
}

bool CanShare(const Statements& body, const Expr& before, const Expr& after, bool elementwise) {
  const auto writes = [&](const Statement& statement) { return Mentions(statement, after) > 0; };
  const auto first = std::ranges::find_if(body, writes);
  if (first == body.end()) return true;
  const auto reads = [&](const Statement& statement) { return Mentions(statement, before) > 0; };
  return Mentions(*first, before) <= (elementwise && first->kind == Statement::kRun ? 1 : 0) &&
         std::none_of(first + 1, body.end(), reads);
}

}  // namespace

void ShareStates(Program& program, const Graph& graph, const std::vector<Feedback>& states) {
  Statements copies;
  for (const Feedback& state : states) {
    const int input = program.inputs[state.input];
    int& output = program.outputs[state.output];
    Buffer& before = program.buffers[input];
    Buffer& after = program.buffers[output];
    for (Buffer& buffer : program.buffers) {
      if (buffer.over == input || buffer.over == output) buffer.over = -1;
    }
    before.place = after.place = Buffer::kCaller;
    // A tensor that is several outputs is computed in one of them only.
    const Value result = graph.results[state.output];
    const bool elementwise = std::ranges::count(graph.results, result) == 1 &&
                             UpdatesElementwise(graph.parameters[state.input], result);
    if (CanShare(program.body, before.pointer, after.pointer, elementwise)) continue;
    after.place = Buffer::kArena;
    output = input;
    copies.push_back({Statement::kDo,
                      {Runtime("memcpy", DType::kI32, 1,
                               {Address(before.pointer, 0), Address(after.pointer, 0), before.bytes})}});
  }
  Append(program.body, std::move(copies));
}

}  // namespace onnxcc
