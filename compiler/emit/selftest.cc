#include "emit/selftest.h"

#include <set>

#include "emit/expression.h"
#include "emit/names.h"
#include "emit/signature.h"
#include "emit/weights.h"
#include "support/text.h"

namespace onnxcc {
namespace {

// Floats and quantised integers have a tolerance, which is a number of this type. The others are exact.
DType ToleranceType(DType type) {
  if (IsFloat(type)) return ArithmeticType(type);
  return IsInteger(type) && Bits(type) <= 16 ? DType::kF32 : DType::kF64;
}

// What one C function compares.
struct Comparand {
  DType type;
  bool has_slack;

  std::string FunctionName() const { return Cat("selftest_near_", type, has_slack ? "_with_slack" : ""); }
  auto operator<=>(const Comparand&) const = default;
};

std::string ComparisonFunction(const Comparand& comparand) {
  const auto [type, has_slack] = comparand;
  const DType wide = ToleranceType(type);
  const Expr k = Local("k", DType::kIndex, 1, {0, kIndexLimit});
  const Expr actual = Element(Pointer("actual", type), k);
  const Expr expected = Element(Pointer("expected", type), k);
  const Expr a = Local("a", wide);
  const Expr b = Local("b", wide);
  const Expr slack = has_slack ? Element(Pointer("slack", wide), k) : Const(wide, 0);
  const ExpressionWriter write;
  const std::string number = StorageType(wide);
  const std::string head =
      Cat("\nstatic int ", comparand.FunctionName(), "(const ", StorageType(type), " *actual, const ",
          StorageType(type), " *expected, index_t count,\n    ", number, " absolute, ", number, " relative",
          has_slack ? Cat(", const ", number, " *slack") : "", ") {\n");
  constexpr std::string_view kLoop = "  for (index_t k = 0; k < count; ++k) {\n";
  if (!IsFloat(type) && wide == DType::kF64) {
    const Expr at_a_tie = slack > 0 && Abs(Cast(wide, actual) - Cast(wide, expected)) <= slack;
    return Cat(head, "  (void)absolute;\n  (void)relative;\n", kLoop, "    if (",
               write(Ne(actual, expected) && !at_a_tie), ") return 0;\n  }\n  return 1;\n}\n");
  }
  const Expr absolute = has_slack ? Max(Local("absolute", wide), slack) : Local("absolute", wide);
  const Expr same = Eq(a, b) || (Ne(a, a) && Ne(b, b));
  // An infinite expectation makes the left side NaN, so only itself is near it.
  const Expr near = Abs(a - b) - Local("relative", wide) * Abs(b) <= absolute;
  return Cat(head, kLoop, "    const ", number, " a = ", write(Cast(wide, actual)),
             ", b = ", write(Cast(wide, expected)), ";\n    if (", write(same), ") continue;\n    if (!(",
             write(near), ")) return 0;\n  }\n  return 1;\n}\n");
}

class SelfTestWriter {
 public:
  SelfTestWriter(const Signature& signature, std::string& data)
      : signature_(signature), unit_(signature.unit), caps_(Capitals(unit_.prefix)), data_(data) {}

  std::string Write() {
    std::string body = "  int status;\n  (void)room;\n";
    if (unit_.preparation) {
      Strings arguments = signature_.LeadingArguments();
      arguments.emplace_back("&room->prepared");
      for (const std::string& name : signature_.replaceable)
        arguments.push_back(Cat(unit_.prefix, "_initial_", name, "()"));
      body += Call("_prepare", arguments);
    }
    if (!unit_.model.states.empty()) body += Cat("  ", unit_.prefix, "_reset(&room->state);\n");
    for (const SelfTest& test : unit_.self_tests) body += Run(test);
    std::string code;
    for (const Comparand& comparand : comparands_) code += ComparisonFunction(comparand);
    return Cat(code, "\n", signature_.SelfTest(), " {\n", body, "  return 0;\n}\n");
  }

 private:
  std::string Call(std::string_view function, const Strings& arguments) const {
    return Cat("  status = ", unit_.prefix, function, "(", Join(arguments),
               ");\n  if (status != 0) return status;\n");
  }

  std::string Stored(const Tensor& tensor) {
    const std::string name = Cat("selftest_data", tensors_++);
    data_ += "\n";
    WriteWeights(data_, name, caps_ + "_WEIGHTS_SECTION", tensor, unit_.target);
    return name + ".values";
  }

  // Where the model has a port, if that is not up to the caller.
  std::string Home(bool input, size_t port) const {
    if (unit_.model.StateOf(input, port)) return "room->state." + signature_.StateMember(input, port);
    if (!unit_.io_in_arena) return "";
    const Program& program = unit_.program;
    const Buffer& buffer = program.buffers[(input ? program.inputs : program.outputs)[port]];
    return Cat(unit_.prefix,
               input ? "_input_" + signature_.inputs[port] : "_output_" + signature_.outputs[port], "(",
               program.arenas[buffer.arena].name, ")");
  }

  std::string Run(const SelfTest& test) {
    std::string out = "\n" + Comment(test.name, 2);
    Strings arguments = signature_.LeadingArguments();
    if (unit_.preparation) arguments.emplace_back("&room->prepared");
    if (!unit_.model.states.empty()) arguments.emplace_back("&room->state");
    for (const int64_t size : test.sizes) arguments.push_back(Cat(size));
    for (size_t k = 0; k < test.inputs.size(); ++k) {
      const Tensor& input = test.inputs[k];
      if (Home(true, k).empty()) {
        arguments.push_back(Stored(input));
      } else if (input.size() > 0) {
        out += Cat("  memcpy(", Home(true, k), ", ", Stored(input), ", ",
                   ByteSize(input.dtype(), input.size()), ");\n");
      }
    }
    Strings outputs;
    for (size_t k = 0; k < signature_.outputs.size(); ++k) {
      outputs.push_back(Home(false, k));
      if (outputs[k].empty()) arguments.push_back(outputs[k] = "room->" + signature_.outputs[k]);
    }
    out += Call("_run", arguments);
    for (const auto& [port, values, absolute, relative, slack] : test.outputs) {
      const DType wide = ToleranceType(values.dtype());
      const Comparand comparand{values.dtype(), !slack.empty()};
      comparands_.insert(comparand);
      Strings words{outputs[port], Stored(values), Cat(values.size()),
                    Literal(wide, FromDouble(absolute, wide)), Literal(wide, FromDouble(relative, wide))};
      if (comparand.has_slack) words.push_back(Stored(Tensor::FromDoubles(wide, values.dims(), slack)));
      out += Cat("  if (!", comparand.FunctionName(), "(", Join(words), "))\n    return ", caps_,
                 "_ERR_SELFTEST;\n");
    }
    return out;
  }

  const Signature& signature_;
  const Unit& unit_;
  std::string caps_;
  std::string& data_;
  int tensors_ = 0;
  std::set<Comparand> comparands_;
};

}  // namespace

std::string DeclareSelfTest(const Signature& signature) {
  const Unit& unit = signature.unit;
  if (unit.self_tests.empty()) return "";
  std::string members;
  if (unit.preparation) members += Cat("  ", unit.prefix, "_prepared_t prepared;\n");
  if (!unit.model.states.empty()) members += Cat("  ", unit.prefix, "_state_t state;\n");
  for (size_t k = 0; k < signature.outputs.size() && !unit.io_in_arena; ++k) {
    const Value result = unit.model.graph.results[k];
    if (!unit.model.StateOf(false, k))
      members += Member(result.dtype(), signature.outputs[k], CapacityBytes(result));
  }
  const std::string error = Capitals(unit.prefix) + "_ERR_SELFTEST";
  return Cat("\n/* Room for the outputs of the self-test. It needs no initialising. */\ntypedef struct {\n",
             members.empty() ? "  char unused;\n" : members, "} ", unit.prefix, "_selftest_t;\n\n#define ",
             error, " ", SelfTest::kFailure, " /* An output differs from the golden data. */\n\n",
             Comment(Cat("Runs the model on the golden data that was compiled in. Returns 0, ", error,
                         ", or the error code of a run.")),
             signature.SelfTest(), ";\n");
}

void DefineSelfTest(const Signature& signature, std::string& data, std::string& code) {
  if (!signature.unit.self_tests.empty()) code += SelfTestWriter(signature, data).Write();
}

}  // namespace onnxcc
