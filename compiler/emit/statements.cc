#include "emit/statements.h"

#include <absl/strings/substitute.h>

#include "support/error.h"
#include "support/text.h"

namespace onnxcc {
namespace {

constexpr int kIndentStep = 2;

// clang warns of one.
bool IsSelfAssignment(const Statement& statement) {
  return statement.kind == Statement::kAssign && statement.operands[0] == statement.operands[1];
}

}  // namespace

std::string StatementWriter::FunctionBody(const Statements& statements) && {
  WriteBlock(statements);
  return std::move(out_);
}

void StatementWriter::WriteLine(std::string_view line) {
  out_.append(indent_, ' ').append(line).append("\n");
}

void StatementWriter::WriteBlock(const Statements& statements) {
  indent_ += kIndentStep;
  for (const Statement& statement : statements) {
    if (HasBody(statement)) {
      WriteCompound(statement);
    } else if (statement.kind == Statement::kRun || statement.kind == Statement::kCall) {
      out_ += write_call_(statement, indent_);
    } else if (!IsSelfAssignment(statement)) {
      WriteLine(SimpleStatement(statement));
    }
  }
  indent_ -= kIndentStep;
}

void StatementWriter::WriteCompound(const Statement& statement) {
  const int outer_depth = loop_depth_;
  if (statement.kind == Statement::kFor || statement.kind == Statement::kSpan) {
    WriteLine(OpenLoop(statement));
  } else {
    const char* keyword = statement.kind == Statement::kWhile ? "while" : "if";
    WriteLine(absl::Substitute("$0 ($1) {", keyword, expressions_(statement.operands[0])));
  }
  WriteBlock(statement.body);
  if (!statement.otherwise.empty()) {
    WriteLine("} else {");
    WriteBlock(statement.otherwise);
  }
  WriteLine("}");
  loop_depth_ = outer_depth;
}

std::string StatementWriter::OpenLoop(const Statement& loop) {
  const Exprs& operands = loop.operands;
  const std::string keyword(unit_.target.loop);
  const std::string counter = Cat("i", loop_depth_++);
  if (loop.kind == Statement::kSpan) {
    expressions_.SetName(operands[0], counter);
    return absl::Substitute("$0 (index_t $1 = $2, $1_end = $3; $1 < $1_end; ++$1) {", keyword, counter,
                            expressions_(operands[1]), expressions_(operands[2]));
  }
  std::string end = expressions_(operands[1]);
  if (operands[1].Is(Op::kSelect)) end = "(" + end + ")";
  expressions_.SetName(operands[0], counter);
  const std::string condition = operands.size() > 2 ? " && " + expressions_(operands[2]) : "";
  return absl::Substitute("$0 (index_t $1 = 0; $1 < $2$3; ++$1) {", keyword, counter, end, condition);
}

std::string StatementWriter::DefineVariable(const Statement& definition) {
  const Expr& variable = definition.operands[0];
  const Expr& value = definition.operands[1];
  if (variable.Is(Op::kSymbol)) {
    const std::string name = Cat("size", sizes_defined_++);
    expressions_.SetName(variable, name);
    return absl::Substitute("const index_t $0 = (index_t)$1; (void)$0;", name, expressions_(value));
  }
  if (IsPointer(variable)) expressions_.SetAddressSpace(variable, expressions_.AddressSpaceOf(value));
  const std::string type = VariableType(variable);
  const std::string assignment = expressions_.Assignment(variable, value);
  if (definition.kind == Statement::kDeclare) return absl::Substitute("$0 $1;", type, assignment);
  return absl::Substitute(IsPointer(variable) ? "$0const $1;" : "const $0 $1;", type, assignment);
}

std::string StatementWriter::SimpleStatement(const Statement& statement) {
  const Exprs& operands = statement.operands;
  switch (statement.kind) {
    case Statement::kDeclare:
    case Statement::kDefine:
      return DefineVariable(statement);
    case Statement::kArray: {
      const Expr& array = operands[0];
      return absl::Substitute("$0 $1[$2];", StorageType(array.dtype()), array.name(), array.payload());
    }
    case Statement::kAssign:
      return expressions_.Assignment(operands[0], operands[1]) + ";";
    case Statement::kDo:
      return expressions_(operands[0]) + ";";
    default:
      ONNXCC_CHECK(statement.kind == Statement::kFail);
      return Cat("return ", unit_.signature.ErrorMacro(static_cast<RunError>(statement.number)), ";");
  }
}

}  // namespace onnxcc
