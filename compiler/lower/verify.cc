#include "lower/verify.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <algorithm>

#include "support/error.h"
#include "target/runtime_table.h"

namespace onnxcc {
namespace {

enum class Access : uint8_t { kReadOnly, kWritable };

class ProgramVerifier {
 public:
  explicit ProgramVerifier(const Program& program) : program_(program) {}

  void CheckKernel(const Kernel& kernel) {
    for (const Expr& parameter : kernel.parameters)
      Define(parameter,
             std::ranges::count(kernel.written, parameter) ? Access::kWritable : Access::kReadOnly);
    if (kernel.parts > 1) Define(PartVariable(kernel.parts), Access::kReadOnly);
    CheckBlock(kernel.body);
  }

  void CheckRun() {
    in_run_ = true;
    for (const Buffer& buffer : program_.buffers) Define(buffer.pointer, Access::kReadOnly);
    CheckBlock(program_.body);
  }

 private:
  void Define(const Expr& name, Access access) {
    ONNXCC_CHECK(visible_.emplace(name, access).second, name, " is defined twice");
    defined_.push_back(name);
  }

  // `variable`, if any, is that of a loop.
  void CheckBlock(const Statements& statements, const Expr& variable = {}) {
    const size_t outer = defined_.size();
    if (variable.defined()) Define(variable, Access::kReadOnly);
    for (const Statement& statement : statements) CheckStatement(statement);
    for (; defined_.size() > outer; defined_.pop_back()) visible_.erase(defined_.back());
  }

  void CheckStatement(const Statement& statement) {
    const Exprs& in = statement.operands;
    const bool is_loop = statement.kind == Statement::kFor || statement.kind == Statement::kSpan;
    const bool defines = is_loop || statement.kind <= Statement::kArray;
    absl::flat_hash_set<Expr> checked;
    for (size_t k = defines ? 1 : 0; k < in.size(); ++k) CheckExpression(in[k], checked);
    if (defines && !is_loop)
      Define(in[0], statement.kind == Statement::kDefine ? Access::kReadOnly : Access::kWritable);
    if (statement.kind == Statement::kAssign) CheckAssignment(in[0], in[1]);
    if (statement.kind >= Statement::kRun && statement.kind <= Statement::kCall) CheckCall(statement);
    CheckBlock(statement.body, is_loop ? in[0] : Expr());
    CheckBlock(statement.otherwise);
  }

  void CheckAssignment(const Expr& target, const Expr& value) const {
    const Expr& name = target.Is(Op::kElement) ? target.operand(0) : target;
    ONNXCC_CHECK(visible_.contains(name) && visible_.at(name) == Access::kWritable, name, " is read-only");
    ONNXCC_CHECK(target.lanes() == value.lanes(), target, " cannot hold ", value);
  }

  void CheckCall(const Statement& call) const {
    ONNXCC_CHECK(in_run_, "a kernel calls another");
    const int kernel =
        call.kind == Statement::kRunFaster ? call.number : program_.steps.at(call.number).kernel;
    const Exprs& parameters = program_.kernels.at(kernel).parameters;
    const auto fits = [](const Expr& parameter, const Expr& argument) {
      return IsPointer(parameter) == (argument.lanes() == 0) && parameter.dtype() == argument.dtype();
    };
    ONNXCC_CHECK(std::ranges::equal(parameters, call.operands, fits), "the arguments ", Join(call.operands),
                 " do not fit the parameters ", Join(parameters));
  }

  void CheckExpression(const Expr& e, absl::flat_hash_set<Expr>& checked) const {
    if (!checked.insert(e).second) return;
    if (e.Is(Op::kAxis) || e.Is(Op::kSymbol) || e.Is(Op::kLocal)) {
      // The run function also sees the sizes that its caller passes, of which a Program knows nothing.
      const bool given = e.Is(Op::kSymbol) ? in_run_ : e.Is(Op::kLocal) && FindInRuntime(e.name()) != nullptr;
      ONNXCC_CHECK(given || visible_.contains(e), e, " is not defined");
      return;
    }
    ONNXCC_CHECK(!e.Is(Op::kLoad) && !e.Is(Op::kState) && !e.Is(Op::kAccumulator), e, " was not lowered");
    if (e.Is(Op::kRuntime)) CheckRuntimeCall(e.name(), e.operands().size());
    for (const Expr& operand : e.operands()) CheckExpression(operand, checked);
  }

  const Program& program_;
  bool in_run_ = false;
  absl::flat_hash_map<Expr, Access> visible_;
  Exprs defined_;  // Those that are visible, the innermost last.
};

}  // namespace

void VerifyProgram(const Program& program) {
  for (const Kernel& kernel : program.kernels) ProgramVerifier(program).CheckKernel(kernel);
  ProgramVerifier(program).CheckRun();
}

}  // namespace onnxcc
