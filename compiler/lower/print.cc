#include "lower/print.h"

#include "support/text.h"

namespace onnxcc {
namespace {

class ProgramPrinter {
 public:
  explicit ProgramPrinter(const Program& program) : program_(program) {}

  std::string Print() && {
    for (size_t k = 0; k < program_.kernels.size(); ++k) {
      const Kernel& kernel = program_.kernels[k];
      out_ += Cat("kernel ", k, " (", Join(kernel.parameters), ")");
      if (kernel.parts > 1) out_ += Cat(" in ", kernel.parts, " parts");
      if (kernel.outside.empty()) {
        Block(kernel.body, "");
      } else {
        out_ += " calls " + kernel.outside;
      }
      out_ += "\n";
    }
    out_ += "run";
    Block(program_.body, "");
    return std::move(out_) + "\n";
  }

 private:
  void Block(const Statements& statements, const std::string& indent) {
    out_ += " {\n";
    const std::string inner = indent + "  ";
    for (const Statement& statement : statements) {
      out_ += inner + Head(statement);
      if (HasBody(statement) || !statement.body.empty()) Block(statement.body, inner);
      if (!statement.otherwise.empty()) {
        out_ += " else";
        Block(statement.otherwise, inner);
      }
      out_ += "\n";
    }
    out_ += indent + "}";
  }

  std::string Head(const Statement& statement) const {
    const Exprs& in = statement.operands;
    switch (statement.kind) {
      case Statement::kDeclare:
        return Cat("var ", in[0], " = ", in[1]);
      case Statement::kDefine:
        return Cat("let ", in[0], " = ", in[1]);
      case Statement::kArray:
        return Cat("var ", in[0], ": ", in[0].dtype(), "[", in[0].payload(), "]");
      case Statement::kAssign:
        return Cat(in[0], " = ", in[1]);
      case Statement::kDo:
        return Cat(in[0]);
      case Statement::kFor:
        return Cat("for ", in[0], " < ", in[1], in.size() > 2 ? Cat(" while ", in[2]) : "");
      case Statement::kSpan:
        return Cat("for ", in[1], " <= ", in[0], " < ", in[2]);
      case Statement::kWhile:
        return Cat("while ", in[0]);
      case Statement::kIf:
        return Cat("if ", in[0]);
      case Statement::kRunFaster:
        return Cat("or kernel ", statement.number, " (", Join(in), ")");
      case Statement::kFail:
        return Cat("fail ", statement.number);
      default:
        return Cat("kernel ", program_.steps[statement.number].kernel, " (", Join(in), ")");
    }
  }

  const Program& program_;
  std::string out_;
};

}  // namespace

std::string PrintProgram(const Program& program) { return ProgramPrinter(program).Print(); }

}  // namespace onnxcc
