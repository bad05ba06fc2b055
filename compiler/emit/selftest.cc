#include "emit/selftest.h"

#include <set>

#include "emit/emit.h"
#include "emit/expression.h"
#include "emit/names.h"
#include "emit/rows.h"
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
  SelfTestWriter(const Unit& unit, std::string& data)
      : signature_(unit.signature), unit_(unit), caps_(Capitals(unit.prefix)), data_(data) {}

  std::string Write(const CFunction& function) {
    std::string body = "  int status;\n  (void)room;\n";
    if (signature_.prepare) body += Checked(Call(*signature_.prepare));
    if (signature_.reset) body += Cat("  ", Call(*signature_.reset), ";\n");
    for (const SelfTest& test : unit_.self_tests) body += Run(test);
    std::string code;
    for (size_t k = 0; k < signature_.inputs.size(); ++k) {
      if (signature_.inputs[k].kind == PortPlace::kByRows)
        code += DefineRowReader(RowReaderName(k), unit_.model, k);
    }
    for (const Comparand& comparand : comparands_) code += ComparisonFunction(comparand);
    return Cat(code, "\n", function.SourcePrototype(), " {\n", body, "  return 0;\n}\n");
  }

 private:
  static std::string RowReaderName(size_t input) { return Cat("selftest_rows", input); }

  static std::string Checked(const std::string& call) {
    return Cat("  status = ", call, ";\n  if (status != 0) return status;\n");
  }

  // The arenas and the weights file are parameters of the self-test too, and pass through.
  std::string Call(const CFunction& function, const SelfTest& test = {}) {
    return function.Call([&](const CParameter& parameter) {
      switch (parameter.role) {
        case CParameter::kPrepared:
        case CParameter::kState:
          return "&room->" + parameter.name;
        case CParameter::kReplaceable:
          return signature_.initial[parameter.index].name + "()";
        case CParameter::kSize:
          return Cat(test.sizes[parameter.index]);
        case CParameter::kInput:
          return Stored(test.inputs[parameter.index]);
        case CParameter::kRowReader:
          return RowReaderName(parameter.index);
        case CParameter::kContext:
          return "(void *)" + Stored(test.inputs[parameter.index]);
        case CParameter::kOutput:
          return Home(signature_.outputs[parameter.index]);
        default:
          return parameter.name;
      }
    });
  }

  std::string Stored(const Tensor& tensor) {
    const std::string name = Cat("selftest_data", tensors_++);
    data_ += "\n";
    WriteWeights(data_, name, caps_ + "_WEIGHTS_SECTION", tensor, unit_.target);
    return name + ".values";
  }

  // Where a port lies during the test. An input that is a parameter is read from its golden data instead.
  std::string Home(const PortPlace& place) const {
    if (place.kind == PortPlace::kInArena)
      return Cat(place.access, "(", unit_.program.arenas[place.arena].name, ")");
    return place.kind == PortPlace::kInState ? "room->state." + place.access : "room->" + place.name;
  }

  std::string Run(const SelfTest& test) {
    std::string out = "\n" + Comment(test.name, 2);
    for (size_t k = 0; k < test.inputs.size(); ++k) {
      const Tensor& input = test.inputs[k];
      const PortPlace::Kind kind = signature_.inputs[k].kind;
      if (kind == PortPlace::kParameter || kind == PortPlace::kByRows || input.size() == 0) continue;
      out += Cat("  memcpy(", Home(signature_.inputs[k]), ", ", Stored(input), ", ",
                 ByteSize(input.dtype(), input.size()), ");\n");
    }
    out += Checked(Call(signature_.run, test));
    for (const auto& [port, values, absolute, relative, slack] : test.outputs) {
      const DType wide = ToleranceType(values.dtype());
      const Comparand comparand{values.dtype(), !slack.empty()};
      comparands_.insert(comparand);
      Strings words{Home(signature_.outputs[port]), Stored(values), Cat(values.size()),
                    Literal(wide, FromDouble(absolute, wide)), Literal(wide, FromDouble(relative, wide))};
      if (comparand.has_slack) words.push_back(Stored(Tensor::FromDoubles(wide, values.dims(), slack)));
      out += Cat("  if (!", comparand.FunctionName(), "(", Join(words), "))\n    return ",
                 signature_.errors.back().macro, ";\n");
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

std::string DeclareSelfTest(const Unit& unit) {
  const Signature& signature = unit.signature;
  if (!signature.selftest) return "";
  std::string members;
  if (signature.prepare) members += Cat("  ", unit.prefix, "_prepared_t prepared;\n");
  if (signature.reset) members += Cat("  ", unit.prefix, "_state_t state;\n");
  for (const CParameter& parameter : signature.run.parameters) {
    if (parameter.role != CParameter::kOutput) continue;
    const Value result = unit.model.graph.results[parameter.index];
    members += ArrayMember(result.dtype(), parameter.name, CapacityBytes(result));
  }
  return Cat("\n/* Room for the outputs of the self-test. It needs no initialising. */\ntypedef struct {\n",
             members.empty() ? "  char unused;\n" : members, "} ", unit.prefix, "_selftest_t;\n\n",
             Comment(Cat("Runs the model on the golden data that was compiled in. Returns 0, ",
                         signature.errors.back().macro, ", or the error code of a run.")),
             signature.selftest->HeaderPrototype(), ";\n");
}

void DefineSelfTest(const Unit& unit, std::string& data, std::string& code) {
  if (unit.signature.selftest) code += SelfTestWriter(unit, data).Write(*unit.signature.selftest);
}

}  // namespace onnxcc
