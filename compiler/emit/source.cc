// The .c file: runtime, weights, kernels, and the function that calls them in order.
#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <array>

#include "emit/emit.h"
#include "emit/expression.h"
#include "emit/names.h"
#include "emit/outside.h"
#include "emit/replaceable.h"
#include "emit/runtime.h"
#include "emit/stamp.h"
#include "emit/state.h"
#include "emit/threads.h"
#include "emit/variants.h"
#include "emit/weights.h"
#include "emit/weights_check.h"
#include "support/text.h"

namespace onnxcc {
namespace {

constexpr size_t kMostOriginsShown = 12;

constexpr auto kMovements = std::to_array<std::string_view>(
    {"",        "DequantizeLinear", "Expand",    "Flatten",   "Pad",        "Reshape",
     "Slice",   "Squeeze",          "Transpose", "Unsqueeze", "DEQUANTIZE", "EXPAND_DIMS",
     "PAD",     "READ_VARIABLE",    "RESHAPE",   "SLICE",     "SPLIT",      "SPLIT_V",
     "SQUEEZE", "STRIDED_SLICE",    "TRANSPOSE", "UNPACK"});

constexpr std::string_view kComparisonPragma = R"(
/* A model may ask what can never hold, and gcc misjudges comparisons with a narrow complement. */
#if defined(__clang__)
#pragma clang diagnostic ignored "-Wtautological-compare"
#elif defined(__GNUC__) && __GNUC__ >= 6
#pragma GCC diagnostic ignored "-Wtautological-compare"
#pragma GCC diagnostic ignored "-Wsign-compare"
#endif
)";

constexpr std::string_view kDoublesOnly = R"(
#if defined(__SIZEOF_DOUBLE__) && __SIZEOF_DOUBLE__ < 8
#error "This model computes with doubles of 64 bits, and those of this compiler have 32."
#endif
)";

constexpr std::string_view kStringPragmas = R"(
/* Large weights are strings that fill their arrays exactly. */
#if defined(__has_warning)
#if __has_warning("-Wunterminated-string-initialization")
#pragma clang diagnostic ignored "-Wunterminated-string-initialization"
#endif
#elif defined(__GNUC__) && __GNUC__ >= 15
#pragma GCC diagnostic ignored "-Wunterminated-string-initialization"
#endif
)";

std::string Describe(const Origins& origins) {
  const Origins shown(origins.begin(),
                      origins.begin() + static_cast<ptrdiff_t>(std::min(origins.size(), kMostOriginsShown)));
  return Join(shown) +
         (shown.size() < origins.size() ? Cat(" and ", origins.size() - shown.size(), " more") : "");
}

// Writes one Program, as NAME_run or as NAME_prepare.
class SourceWriter {
 public:
  SourceWriter(const Unit& unit, const Program& program)
      : unit_(unit),
        program_(program),
        prepares_(&program == unit.preparation),
        caps_(Capitals(unit.prefix)),
        signature_(unit.signature),
        function_(prepares_ ? signature_.prepare.value() : signature_.run),
        names_(KernelNames(program, unit.target)) {
    ForEachStatement(program_.body, [&](const Statement& statement) {
      for (const Expr& e : Subexpressions(statement.operands)) {
        used_.insert(e);
        if (statement.kind != Statement::kRunFaster) always_used_.insert(e);
      }
    });
    for (std::string& name : names_) name.insert(0, prepares_ ? "prepare_" : "");
  }

  // Appends to `weights`, to `code`, and to the kernels of each variant but the last.
  void Write(LazyText& weights, std::string& code, Strings& variants) {
    WriteKernels(code, variants);
    if (!unit_.weights_file) WriteInlineWeights(weights);
    code += RunFunction();
  }

 private:
  void WriteInlineWeights(LazyText& out) {
    NameTable names;
    const std::string_view kind = prepares_ ? "constants" : "weights";
    for (const Buffer& buffer : program_.buffers) {
      if (buffer.place != Buffer::kWeights || !used_.contains(buffer.pointer)) continue;
      const std::string name =
          Cat(unit_.prefix.starts_with(kind) ? "the_" : "", kind, "_", names.Add(LastWords(buffer.name)));
      writer_.SetName(buffer.pointer, name + ".values");
      const int alignment = unit_.target.AlignmentFor(buffer.bytes, buffer.contents.dtype());
      const bool in_flash = unit_.target.separate_flash;
      writer_.SetInFlash(buffer.pointer, in_flash);
      const std::string attributes =
          Cat(in_flash ? "IN_FLASH " : Cat("ALIGNED(", alignment, ") "), caps_, "_WEIGHTS_SECTION");
      out.Append([name, attributes, tensor = buffer.contents, origin = buffer.name, &target = unit_.target] {
        std::string text =
            "\n" + Comment(Cat(tensor.dtype(), "[", Join(tensor.dims()), "] from '", origin, "'"));
        WriteWeights(text, name, attributes, tensor, target);
        return text;
      });
    }
  }

  // Checks the weights file, and points into it.
  std::string OpenWeightsFile() {
    if (!signature_.check_weights) return "";
    std::string out = Cat("  if (", signature_.check_weights->Call(&CParameter::SourceName), " != 0) return ",
                          signature_.ErrorMacro(RunError::kWeights), ";\n");
    NameTable names;
    for (const Buffer& buffer : program_.buffers) {
      if (buffer.place != Buffer::kWeights || !used_.contains(buffer.pointer)) continue;
      const std::string name = "file_" + names.Add(LastWords(buffer.name));
      const std::string type = "const " + StorageType(buffer.pointer.dtype());
      writer_.SetName(buffer.pointer, name);
      out += Cat("  ", type, " *const ", name, " = (", type, " *)(const void *)((const char *)weights + ",
                 buffer.offset, ");\n");
    }
    return out;
  }

  std::string SourceNameOf(CParameter::Role role, size_t index) const {
    return std::ranges::find_if(function_.parameters,
                                [&](const CParameter& parameter) {
                                  return parameter.role == role && parameter.index == index;
                                })
        ->SourceName();
  }

  // What to call the input or output `k` of the program, if the caller holds it.
  std::string PortName(bool input, size_t k) const {
    const auto prepared = [](size_t part) { return Cat("prepared->", PreparedMember(part), ".values"); };
    if (prepares_) return input ? SourceNameOf(CParameter::kReplaceable, k) : prepared(k);
    if (input && k >= signature_.inputs.size()) return prepared(k - signature_.inputs.size());
    const PortPlace& place = (input ? signature_.inputs : signature_.outputs)[k];
    return place.kind == PortPlace::kInState ? "state->" + place.access : place.access;
  }

  // Returns the statements that keep the C compiler from warning of those that are not used.
  std::string NamePorts() {
    std::string unused = unit_.preparation ? "  (void)prepared;\n" : "";
    for (const bool input : {true, false}) {
      const std::vector<int>& ports = input ? program_.inputs : program_.outputs;
      for (size_t k = 0; k < ports.size(); ++k) {
        const Buffer& buffer = program_.buffers[ports[k]];
        if (buffer.place != Buffer::kCaller) continue;
        if (input && !prepares_ && k < signature_.inputs.size() &&
            signature_.inputs[k].kind == PortPlace::kByRows)
          continue;
        const std::vector<Port>& own = input ? unit_.model.inputs : unit_.model.outputs;
        const bool is_text = !prepares_ && k < own.size() && own[k].is_text;
        writer_.SetName(buffer.pointer,
                        is_text ? Cat("((", input ? "const " : "", "uint8_t *)", PortName(input, k), ")")
                                : PortName(input, k));
        if (!used_.contains(buffer.pointer)) unused += Cat("  (void)", PortName(input, k), ";\n");
      }
    }
    return unused;
  }

  void WriteKernels(std::string& code, Strings& variants) {
    std::vector<std::vector<const Step*>> callers(program_.kernels.size());
    for (const Step& step : program_.steps) {
      callers[step.kernel].push_back(&step);
      for (const int kernel : step.faster_kernels) callers[kernel].push_back(&step);
    }
    for (size_t k = 0; k < program_.kernels.size(); ++k) {
      const Kernel& kernel = program_.kernels[k];
      if (kernel.row_reader) continue;
      std::string& out = kernel.variant ? variants[*kernel.variant] : code;
      const Step& first = *callers[k][0];
      out += "\n" +
             Comment(Cat(Describe(first.origins),
                         callers[k].size() > 1 ? Cat(", and ", callers[k].size() - 1, " more like it") : ""));
      // The schedule of a step is that of its fastest kernel.
      const bool described =
          !first.schedule.empty() && (first.faster_kernels.empty() || kernel.variant == 0U);
      out += Comment(Cat(first.shapes, described ? "; " + first.schedule : ""));
      int sizes = 0;
      const auto declare = [&](const Expr& parameter) {
        if (IsPointer(parameter)) {
          writer_.SetInFlash(parameter, std::ranges::count(kernel.in_flash, parameter) > 0);
          return Cat(std::ranges::count(kernel.written, parameter) ? "" : "const ",
                     StorageType(parameter.dtype()), " *", parameter.name());
        }
        writer_.SetName(parameter, Cat("n", sizes++));
        return Cat("index_t ", writer_(parameter));
      };
      std::vector<std::string> parameters(kernel.parameters.size());
      std::ranges::transform(kernel.parameters, parameters.begin(), declare);
      DefineKernel(out, kernel, names_[k], parameters);
    }
  }

  void DefineKernel(std::string& out, const Kernel& kernel, const std::string& name,
                    const std::vector<std::string>& parameters) {
    if (!kernel.outside.empty()) {
      out += Cat("KERNEL int ", name, "(", Join(parameters), ") {\n",
                 unit_.model.outside.glue.at(kernel.outside).body, "}\n");
      return;
    }
    const bool split = kernel.parts > 1;
    out += Cat("KERNEL void ", name, split ? "_part(" : "(", parameters.empty() ? "void" : Join(parameters),
               split ? ", index_t part" : "", ") {\n");
    Block(out, kernel.body, 1, 0);
    out += "}\n" + (split ? DefineSplitKernel(unit_, kernel, name, parameters) : "");
  }

  std::string RunFunction() {
    std::string out = Cat("\n", function_.SourcePrototype(), " {\n", OpenWeightsFile());
    const std::string unused = NamePorts();
    NameTable names;
    std::vector<Arena> idle = program_.arenas;
    for (const Buffer& buffer : program_.buffers) {
      if (buffer.place != Buffer::kArena || !used_.contains(buffer.pointer)) continue;
      const std::string name = "at_" + names.Add(LastWords(buffer.name));
      const std::string type = StorageType(buffer.pointer.dtype());
      writer_.SetName(buffer.pointer, name);
      const std::string& arena = program_.arenas[buffer.arena].name;
      out += Cat("  ", type, " *const ", name, " = (", type, " *)(void *)((char *)", arena, " + ",
                 buffer.offset, "); /* ", buffer.bytes, " bytes */\n");
      std::erase_if(idle, [&](const Arena& other) { return other.name == arena; });
    }
    for (const Arena& arena : idle) out += Cat("  (void)", arena.name, ";\n");
    out += unused;
    for (const Buffer& buffer : program_.buffers) {
      if (used_.contains(buffer.pointer) && !always_used_.contains(buffer.pointer))
        out += Cat("  (void)", writer_(buffer.pointer), ";\n");
    }
    if (!prepares_) out += CheckSizes();
    Block(out, program_.body, 1, 0);
    for (const size_t k : prepares_ ? std::vector<size_t>() : signature_.lengths)
      out += Cat("  state->", signature_.sizes[k], " = (int32_t)(", writer_(LengthAfter(k)), ");\n");
    return out + "  return 0;\n}\n";
  }

  Expr LengthAfter(size_t size) const { return unit_.model.LengthAfter(*unit_.model.CacheOfLength(size)); }

  // Nothing has been written when one of these fails.
  std::string CheckSizes() {
    const std::string refusal = Cat(") return ", signature_.ErrorMacro(RunError::kSize), ";\n");
    std::string out;
    for (size_t k = 0; k < signature_.sizes.size(); ++k) {
      const std::string name = CParameter{CParameter::kSize, "", signature_.sizes[k]}.SourceName();
      writer_.SetName(unit_.model.sizes[k], name);
      if (unit_.model.CacheOfLength(k))
        out += Cat("  const int32_t ", name, " = state->", signature_.sizes[k], ";\n");
      out += Cat("  if (", name, " < ", caps_, "_SIZE", k, "_MIN || ", name, " > ", caps_, "_SIZE", k, "_MAX",
                 refusal);
    }
    for (const size_t k : signature_.lengths) {
      const Expr overflows = LengthAfter(k) > unit_.model.CacheOfLength(k)->cache->capacity;
      if (!Proven(!overflows)) out += Cat("  if (", writer_(overflows), refusal);
    }
    return out;
  }

  void Block(std::string& out, const Statements& statements, int depth, int loops) {
    for (const Statement& statement : statements) {
      // clang warns of it.
      if (statement.kind == Statement::kAssign && statement.operands[0] == statement.operands[1]) continue;
      out += std::string(2 * static_cast<size_t>(depth), ' ');
      if (HasBody(statement)) {
        Compound(out, statement, depth, loops);
      } else {
        out += Simple(statement, depth);
      }
    }
  }

  void Compound(std::string& out, const Statement& statement, int depth, int loops) {
    const Exprs& in = statement.operands;
    const std::string indent(2 * static_cast<size_t>(depth), ' ');
    if (statement.kind == Statement::kFor) {
      const std::string i = Cat("i", loops++);
      const std::string end = writer_(in[1]);
      writer_.SetName(in[0], i);
      out += Cat(unit_.target.loop, " (index_t ", i, " = 0; ", i, " < ",
                 in[1].Is(Op::kSelect) ? Cat("(", end, ")") : end,
                 in.size() > 2 ? " && " + writer_(in[2]) : "", "; ++", i, ") {\n");
    } else if (statement.kind == Statement::kSpan) {
      const std::string i = Cat("i", loops++);
      writer_.SetName(in[0], i);
      out += Cat(unit_.target.loop, " (index_t ", i, " = ", writer_(in[1]), ", ", i,
                 "_end = ", writer_(in[2]), "; ", i, " < ", i, "_end; ++", i, ") {\n");
    } else {
      out += Cat(statement.kind == Statement::kWhile ? "while (" : "if (", writer_(in[0]), ") {\n");
    }
    Block(out, statement.body, depth + 1, loops);
    if (!statement.otherwise.empty()) out += indent + "} else {\n";
    Block(out, statement.otherwise, depth + 1, loops);
    out += indent + "}\n";
  }

  std::string Simple(const Statement& statement, int depth) {
    const Exprs& in = statement.operands;
    if (statement.kind <= Statement::kDefine && IsPointer(in[0]))
      writer_.SetInFlash(in[0], writer_.PointsIntoFlash(in[1]));
    switch (statement.kind) {
      case Statement::kDefine:
        if (in[0].Is(Op::kSymbol)) {
          writer_.SetName(in[0], Cat("size", sizes_++));
          return Cat("const index_t ", writer_(in[0]), " = (index_t)", writer_(in[1]), "; (void)",
                     writer_(in[0]), ";\n");
        }
        return Cat(
            IsPointer(in[0]) ? VariableType(in[0]) + "const " : Cat("const ", VariableType(in[0]), " "),
            writer_.Assignment(in[0], in[1]), ";\n");
      case Statement::kDeclare:
        return Cat(VariableType(in[0]), " ", writer_.Assignment(in[0], in[1]), ";\n");
      case Statement::kArray:
        return Cat(StorageType(in[0].dtype()), " ", in[0].name(), "[", in[0].payload(), "];\n");
      case Statement::kAssign:
        return writer_.Assignment(in[0], in[1]) + ";\n";
      case Statement::kDo:
        return writer_(in[0]) + ";\n";
      case Statement::kFail:
        return Cat("return ", signature_.ErrorMacro(static_cast<RunError>(statement.number)), ";\n");
      default:
        break;
    }
    const Step& step = program_.steps[statement.number];
    const std::string indent(2 * static_cast<size_t>(depth), ' ');
    const auto call_of = [&](int kernel, const Exprs& arguments) {
      const std::optional<size_t> input = program_.kernels[kernel].row_reader;
      const std::string opening = input ? Cat(SourceNameOf(CParameter::kRowReader, *input), "(",
                                              SourceNameOf(CParameter::kContext, *input), ", ")
                                        : names_[kernel] + "(";
      return Cat(opening, Join(arguments, ", ", std::cref(writer_)), ")");
    };
    std::string call;
    for (const Statement& faster : statement.body) {
      const Target& variant = unit_.target.variants[*program_.kernels[faster.number].variant];
      call += Cat(CallIfSupported(variant, call_of(faster.number, faster.operands)), "\n", indent);
    }
    call += call_of(step.kernel, in);
    if (statement.kind == Statement::kCall)
      call = Cat("if (", call, " != 0) return ", signature_.ErrorMacro(RunError::kCall));
    call += ";\n";
    if (prepares_) return call;
    return Cat(caps_, "_KERNEL_BEGIN(", statement.number, ");\n", Comment(Describe(step.origins), 2 * depth),
               indent, call, indent, caps_, "_KERNEL_END(", statement.number, ");\n");
  }

  const Unit& unit_;
  const Program& program_;
  bool prepares_;
  std::string caps_;
  const Signature& signature_;
  const CFunction& function_;
  std::vector<std::string> names_;  // Of the kernels.
  ExpressionWriter writer_;
  absl::flat_hash_set<Expr> used_;
  absl::flat_hash_set<Expr> always_used_;  // Also where the faster variants are left out.
  int sizes_ = 0;
};

// Whether a tensor that the source defines is right on a little-endian machine only.
bool AssumesByteOrder(const Unit& unit) {
  bool assumes = false;
  const auto check = [&](const Tensor& tensor) { assumes |= DependsOnByteOrder(tensor, unit.target); };
  for (const Program* program : {&unit.program, unit.preparation}) {
    if (!program || unit.weights_file) continue;
    for (const Buffer& buffer : program->buffers) check(buffer.contents);
  }
  for (const Feedback& state : unit.model.states) check(state.initial.value_or(Tensor()));
  for (const Replaceable& weight : unit.model.replaceable) check(weight.initial);
  for (const SelfTest& test : unit.self_tests) {
    std::ranges::for_each(test.inputs, check);
    std::ranges::for_each(test.outputs, check, &SelfTest::Expectation::values);
  }
  return assumes;
}

}  // namespace

std::vector<std::string> KernelNames(const Program& program, const Target& target) {
  std::vector<std::string> names(program.kernels.size());
  for (const Step& step : program.steps) {
    // After what does the work, rather than after the movement that was fused into it.
    const auto moves = [](const Origin& origin) { return std::ranges::count(kMovements, origin.type) > 0; };
    const auto main = std::ranges::find_if_not(step.origins, moves);
    const std::string type = main == step.origins.end() ? "copy" : main->type;
    const auto give_name = [&](int kernel) {
      if (!names[kernel].empty()) return;
      const std::optional<size_t> variant = program.kernels[kernel].variant;
      names[kernel] = Cat("kernel", kernel, "_", NameTable().Add(type),
                          variant ? "_" + VariantName(target.variants[*variant]) : "");
    };
    give_name(step.kernel);
    std::ranges::for_each(step.faster_kernels, give_name);
  }
  return names;
}

LazyText EmitSource(const Unit& unit) {
  const std::string caps = Capitals(unit.prefix);
  const Stamp stamp(unit);
  std::string data;
  LazyText weights;
  std::string code = DefineWeightsCheck(unit) + DefineState(unit, data);
  Strings variants(std::max<size_t>(unit.target.variants.size(), 1) - 1);
  DefineInitialWeights(unit, data, code);
  if (unit.preparation) SourceWriter(unit, *unit.preparation).Write(weights, code, variants);
  SourceWriter(unit, unit.program).Write(weights, code, variants);
  code += stamp.DefineRenamedRun();
  std::string test_data;
  DefineSelfTest(unit, test_data, code);
  const bool has_data = !data.empty() || !weights.empty() || !test_data.empty();

  std::string out = stamp.Opening(
      Cat("Build it with -O2", unit.target.c_flags.empty() ? "" : " ", unit.target.c_flags, "."));
  out += Cat("#include \"", unit.file_name, ".h\"\n", stamp.CheckHeader(), "\n", IncludeOutsideHeaders(unit),
             RuntimeFor(code + (!has_data                    ? ""
                                : unit.target.separate_flash ? " IN_FLASH"
                                                             : " ALIGNED"),
                        unit.target),
             kComparisonPragma);
  if (UsesDoubles(unit.program) || (unit.preparation && UsesDoubles(*unit.preparation))) out += kDoublesOnly;
  out += "\n/* Define these to time each kernel, or to feed a watchdog. */\n";
  for (const char* hook : {"_KERNEL_BEGIN", "_KERNEL_END"})
    out += Cat("#ifndef ", caps, hook, "\n#define ", caps, hook, "(step) ((void)0)\n#endif\n");
  if (has_data) {
    out += Cat(
        AssumesByteOrder(unit)
            ? LittleEndianOnly("These weights are little-endian. Compile the model with --target generic.")
            : "",
        kStringPragmas,
        "\n/* Define this to place the weights, as in __attribute__((section(\".model\"))). */\n#ifndef ",
        caps, "_WEIGHTS_SECTION\n#define ", caps, "_WEIGHTS_SECTION\n#endif\n");
  }
  LazyText source;
  source.Append(out + data);
  source.Append(weights);
  std::string rest = test_data + DefineParallelFor(unit);
  rest += DefineVariants(unit, code, variants);
  source.Append(rest + code);
  return source;
}

}  // namespace onnxcc
