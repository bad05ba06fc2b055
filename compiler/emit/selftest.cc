#include "emit/selftest.h"

#include <absl/strings/str_replace.h>
#include <absl/strings/substitute.h>

#include <set>

#include "emit/emit.h"
#include "emit/expression.h"
#include "emit/rows.h"
#include "emit/weights.h"
#include "support/text.h"

namespace onnxcc {
namespace {

constexpr const char* kSelfTestType = R"(
/* Room for the outputs of the self-test. It needs no initialising. */
typedef struct {
$1} $0_selftest_t;
)";

constexpr const char* kSelfTestFunction = R"(
$0 {
  int status;
  (void)room;
$1  return 0;
}
)";

constexpr const char* kCheckedCall = R"(  status = $0;
  if (status != 0) return status;
)";

constexpr const char* kComparisonFunction = R"(
static int ${name}(const ${element} *actual, const ${element} *expected, index_t count,
    ${number} absolute, ${number} relative${slack_parameter}) {
${loop}  return 1;
}
)";

// $0 is the condition that two elements differ.
constexpr const char* kExactLoop = R"(  (void)absolute;
  (void)relative;
  for (index_t k = 0; k < count; ++k) {
    if ($0) return 0;
  }
)";

constexpr const char* kTolerantLoop = R"(  for (index_t k = 0; k < count; ++k) {
    const ${number} a = ${actual}, b = ${expected};
    if (${same}) continue;
    if (!(${near})) return 0;
  }
)";

// Floats and quantised integers have a tolerance. Wider integers and booleans must be equal, except at a tie.
bool HasTolerance(DType type) { return IsFloat(type) || (IsInteger(type) && Bits(type) <= 16); }

// The type in which elements of `type` are subtracted and their tolerance is given.
DType ToleranceType(DType type) {
  if (IsFloat(type)) return ArithmeticType(type);
  return HasTolerance(type) ? DType::kF32 : DType::kF64;
}

// The source gets one comparison function for each of these that its outputs need.
struct Comparator {
  DType type;
  bool has_slack;

  std::string FunctionName() const { return Cat("selftest_near_", type, has_slack ? "_with_slack" : ""); }
  auto operator<=>(const Comparator&) const = default;
};

// The conditions are built as expressions, so that they decode narrow types and survive -ffast-math.
std::string ComparisonLoop(const Comparator& comparator) {
  const auto [type, has_slack] = comparator;
  const DType wide = ToleranceType(type);
  const Expr k = Local("k", DType::kIndex, 1, {0, kIndexLimit});
  const Expr actual = Element(Pointer("actual", type), k);
  const Expr expected = Element(Pointer("expected", type), k);
  const Expr slack = has_slack ? Element(Pointer("slack", wide), k) : Const(wide, 0);
  const ExpressionWriter write;
  if (!HasTolerance(type)) {
    const Expr at_a_tie = slack > 0 && Abs(Cast(wide, actual) - Cast(wide, expected)) <= slack;
    return absl::Substitute(kExactLoop, write(Ne(actual, expected) && !at_a_tie));
  }
  const Expr a = Local("a", wide);
  const Expr b = Local("b", wide);
  const Expr absolute = has_slack ? Max(Local("absolute", wide), slack) : Local("absolute", wide);
  const Expr same = Eq(a, b) || (Ne(a, a) && Ne(b, b));
  // An infinite expectation makes the left side NaN, so only itself is near it.
  const Expr near = Abs(a - b) - Local("relative", wide) * Abs(b) <= absolute;
  return absl::StrReplaceAll(kTolerantLoop, {{"${number}", StorageType(wide)},
                                             {"${actual}", write(Cast(wide, actual))},
                                             {"${expected}", write(Cast(wide, expected))},
                                             {"${same}", write(same)},
                                             {"${near}", write(near)}});
}

std::string DefineComparator(const Comparator& comparator) {
  const std::string number = StorageType(ToleranceType(comparator.type));
  const std::string slack_parameter = comparator.has_slack ? Cat(", const ", number, " *slack") : "";
  return absl::StrReplaceAll(kComparisonFunction, {{"${name}", comparator.FunctionName()},
                                                   {"${element}", StorageType(comparator.type)},
                                                   {"${number}", number},
                                                   {"${slack_parameter}", slack_parameter},
                                                   {"${loop}", ComparisonLoop(comparator)}});
}

class SelfTestWriter {
 public:
  SelfTestWriter(const Unit& unit, std::string& data)
      : signature_(unit.signature), unit_(unit), data_(data) {}

  std::string Write(const CFunction& function) {
    std::string body;
    if (signature_.prepare) body += absl::Substitute(kCheckedCall, Call(*signature_.prepare));
    if (signature_.reset) body += Cat("  ", Call(*signature_.reset), ";\n");
    for (const SelfTest& test : unit_.self_tests) body += RunAndCompare(test);
    std::string helpers;
    for (const ModelPort& input : InputPorts(unit_.model)) {
      if (input.info->rows) helpers += DefineRowReader(RowReaderName(input.index), input);
    }
    for (const Comparator& comparator : comparators_) helpers += DefineComparator(comparator);
    return helpers + absl::Substitute(kSelfTestFunction, function.SourcePrototype(), body);
  }

 private:
  static std::string RowReaderName(size_t input) { return Cat("selftest_rows", input); }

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
          return AddressOf(signature_.outputs[parameter.index]);
        default:
          return parameter.name;
      }
    });
  }

  // Defines a table for the tensor, and returns the C expression for its elements.
  std::string Stored(const Tensor& tensor) {
    const std::string name = Cat("selftest_data", tensors_++);
    WriteTable(data_, name, tensor, unit_);
    return name + ".values";
  }

  // Where a port lies during the test. An input that is a parameter is read from its golden data instead.
  std::string AddressOf(const PortPlace& place) const {
    if (place.kind == PortPlace::kInArena)
      return Cat(place.access, "(", unit_.program.arenas[place.arena].name, ")");
    return place.kind == PortPlace::kInState ? "room->state." + place.access : "room->" + place.name;
  }

  std::string RunAndCompare(const SelfTest& test) {
    std::string out = "\n" + Comment(test.name, 2);
    for (size_t k = 0; k < test.inputs.size(); ++k) {
      const Tensor& input = test.inputs[k];
      const PortPlace::Kind kind = signature_.inputs[k].kind;
      if (kind == PortPlace::kParameter || kind == PortPlace::kByRows || input.size() == 0) continue;
      out += absl::Substitute("  memcpy($0, $1, $2);\n", AddressOf(signature_.inputs[k]), Stored(input),
                              ByteSize(input.dtype(), input.size()));
    }
    out += absl::Substitute(kCheckedCall, Call(signature_.run, test));
    for (const SelfTest::Expectation& expectation : test.outputs) out += CompareOutput(expectation);
    return out;
  }

  std::string CompareOutput(const SelfTest::Expectation& expectation) {
    const auto& [port, values, absolute, relative, slack] = expectation;
    const Comparator comparator{values.dtype(), !slack.empty()};
    comparators_.insert(comparator);
    const DType wide = ToleranceType(values.dtype());
    Strings arguments{AddressOf(signature_.outputs[port]), Stored(values), Cat(values.size()),
                      Literal(wide, FromDouble(absolute, wide)), Literal(wide, FromDouble(relative, wide))};
    if (comparator.has_slack) arguments.push_back(Stored(Tensor::FromDoubles(wide, values.dims(), slack)));
    return absl::Substitute("  if (!$0($1))\n    return $2_ERR_SELFTEST;\n", comparator.FunctionName(),
                            Join(arguments), unit_.MacroPrefix());
  }

  const Signature& signature_;
  const Unit& unit_;
  std::string& data_;
  int tensors_ = 0;
  std::set<Comparator> comparators_;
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
    members += "  " + DeclareArray(result.dtype(), parameter.name, CapacityBytes(result));
  }
  if (members.empty()) members = "  char unused;\n";  // C has no empty structs.
  const std::string comment = absl::Substitute(
      "Runs the model on the golden data that was compiled in. Returns 0, $0_ERR_SELFTEST, or the error code "
      "of a run.",
      unit.MacroPrefix());
  return absl::Substitute(kSelfTestType, unit.prefix, members) + signature.selftest->Declaration(comment);
}

void DefineSelfTest(const Unit& unit, std::string& data, std::string& code) {
  if (unit.signature.selftest) code += SelfTestWriter(unit, data).Write(*unit.signature.selftest);
}

}  // namespace onnxcc
