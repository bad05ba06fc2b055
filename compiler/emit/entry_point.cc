#include "emit/entry_point.h"

#include <absl/container/flat_hash_set.h>
#include <absl/strings/substitute.h>

#include <algorithm>

#include "emit/expression.h"
#include "emit/kernels.h"
#include "emit/ports.h"
#include "emit/replaceable.h"
#include "emit/statements.h"
#include "emit/variants.h"
#include "emit/weights.h"
#include "support/text.h"

namespace onnxcc {
namespace {

// Keeps the C compiler from warning that a variable is not used.
std::string MarkUnused(const std::string& variable) { return absl::Substitute("  (void)$0;\n", variable); }

std::string PreparedValues(size_t part) { return Cat("prepared->", PreparedMember(part), ".values"); }

class EntryPointWriter {
 public:
  EntryPointWriter(const Unit& unit, const Program& program)
      : unit_(unit),
        program_(program),
        signature_(unit.signature),
        is_preparation_(&program == unit.preparation),
        function_(is_preparation_ ? signature_.prepare.value() : signature_.run),
        kernel_names_(KernelNames(unit, program)) {
    ForEachStatement(program_.body, [&](const Statement& statement) {
      for (const Expr& e : Subexpressions(statement.operands)) {
        used_.insert(e);
        if (statement.kind != Statement::kRunFaster) used_without_variants_.insert(e);
      }
    });
  }

  // The order matters: each step names buffers or sizes that later ones refer to.
  std::string Write(LazyText& weights) {
    std::string out = Cat("\n", function_.SourcePrototype(), " {\n");
    if (unit_.weights_file) {
      out += PointIntoWeightsFile();
    } else {
      DefineInlineWeights(weights);
    }
    out += PointIntoArenas();
    if (unit_.preparation) out += MarkUnused("prepared");
    out += is_preparation_ ? NamePreparationPorts() : NameRunPorts();
    out += MarkBuffersOfVariants();
    if (!is_preparation_) out += CheckSizes();
    const auto write_call = std::bind_front(&EntryPointWriter::CallStep, this);
    out += StatementWriter(unit_, expressions_, write_call).FunctionBody(program_.body);
    if (!is_preparation_) out += AdvanceCaches();
    return out + "  return 0;\n}\n";
  }

 private:
  std::vector<const Buffer*> UsedBuffers(Buffer::Place place) const {
    std::vector<const Buffer*> buffers;
    for (const Buffer& buffer : program_.buffers) {
      if (buffer.place == place && used_.contains(buffer.pointer)) buffers.push_back(&buffer);
    }
    return buffers;
  }

  std::string ReturnIf(const std::string& condition, RunError error) const {
    return absl::Substitute("if ($0) return $1;\n", condition, signature_.ErrorMacro(error));
  }

  std::string ParameterName(CParameter::Role role, size_t index) const {
    const auto is_wanted = [&](const CParameter& p) { return p.role == role && p.index == index; };
    return std::ranges::find_if(function_.parameters, is_wanted)->SourceName();
  }

  void DefineInlineWeights(LazyText& out) {
    std::string stem = is_preparation_ ? "constants" : "weights";
    // Otherwise a weight of the model "weights" could get the name of one of its functions.
    if (unit_.prefix.starts_with(stem)) stem.insert(0, "the_");
    const Target& target = unit_.target;
    NameTable names;
    for (const Buffer* buffer : UsedBuffers(Buffer::kWeights)) {
      const std::string name = Cat(stem, "_", names.Add(LastWords(buffer->name)));
      expressions_.SetName(buffer->pointer, name + ".values");
      if (target.separate_flash) expressions_.SetAddressSpace(buffer->pointer, AddressSpace::kFlash);
      const int alignment = target.AlignmentFor(buffer->bytes, buffer->contents.dtype());
      const std::string placement = target.separate_flash ? "IN_FLASH" : Cat("ALIGNED(", alignment, ")");
      const std::string attributes = Cat(placement, " ", WeightsSectionMacro(unit_));
      out.Append([name, attributes, tensor = buffer->contents, origin = buffer->name, &target] {
        std::string text =
            "\n" + Comment(Cat(tensor.dtype(), "[", Join(tensor.dims()), "] from '", origin, "'"));
        WriteWeights(text, name, attributes, tensor, target);
        return text;
      });
    }
  }

  std::string PointIntoWeightsFile() {
    const std::string check = signature_.check_weights.value().Call(&CParameter::SourceName);
    std::string out = "  " + ReturnIf(check + " != 0", RunError::kWeights);
    NameTable names;
    for (const Buffer* buffer : UsedBuffers(Buffer::kWeights)) {
      const std::string name = "file_" + names.Add(LastWords(buffer->name));
      expressions_.SetName(buffer->pointer, name);
      out +=
          absl::Substitute("  const $0 *const $1 = (const $0 *)(const void *)((const char *)weights + $2);\n",
                           StorageType(buffer->pointer.dtype()), name, buffer->offset);
    }
    return out;
  }

  std::string PointIntoArenas() {
    std::string out;
    NameTable names;
    std::vector<bool> is_arena_used(program_.arenas.size());
    for (const Buffer* buffer : UsedBuffers(Buffer::kArena)) {
      const std::string name = "at_" + names.Add(LastWords(buffer->name));
      expressions_.SetName(buffer->pointer, name);
      is_arena_used[buffer->arena] = true;
      out += absl::Substitute("  $0 *const $1 = ($0 *)(void *)((char *)$2 + $3); /* $4 bytes */\n",
                              StorageType(buffer->pointer.dtype()), name, program_.arenas[buffer->arena].name,
                              buffer->offset, buffer->bytes);
    }
    for (size_t k = 0; k < program_.arenas.size(); ++k) {
      if (!is_arena_used[k]) out += MarkUnused(program_.arenas[k].name);
    }
    return out;
  }

  // Names a buffer if the caller holds it. `cast` is the pointer type to which `variable` is converted, if
  // any. Like the two functions below, it returns the statements that mark unused variables.
  std::string NameCallerBuffer(int number, const std::string& variable, std::string_view cast = "") {
    const Buffer& buffer = program_.buffers[number];
    if (buffer.place != Buffer::kCaller) return "";
    expressions_.SetName(buffer.pointer, cast.empty() ? variable : Cat("((", cast, ")", variable, ")"));
    return used_.contains(buffer.pointer) ? "" : MarkUnused(variable);
  }

  std::string NamePreparationPorts() {
    std::string out;
    for (size_t k = 0; k < program_.inputs.size(); ++k)
      out += NameCallerBuffer(program_.inputs[k], ParameterName(CParameter::kReplaceable, k));
    for (size_t k = 0; k < program_.outputs.size(); ++k)
      out += NameCallerBuffer(program_.outputs[k], PreparedValues(k));
    return out;
  }

  std::string NameRunPorts() {
    std::string out;
    const auto name_port = [&](const ModelPort& port, int buffer, std::string_view text_type) {
      const PortPlace& place = signature_.PlaceOf(port);
      if (place.kind == PortPlace::kByRows) return;
      const std::string variable =
          place.kind == PortPlace::kInState ? "state->" + place.access : place.access;
      out += NameCallerBuffer(buffer, variable, port.info->is_text ? text_type : "");
    };
    for (const ModelPort& port : InputPorts(unit_.model))
      name_port(port, program_.inputs[port.index], "const uint8_t *");
    const size_t first_prepared = unit_.model.inputs.size();
    for (size_t k = first_prepared; k < program_.inputs.size(); ++k)
      out += NameCallerBuffer(program_.inputs[k], PreparedValues(k - first_prepared));
    for (const ModelPort& port : OutputPorts(unit_.model))
      name_port(port, program_.outputs[port.index], "uint8_t *");
    return out;
  }

  // A buffer that only the faster variants use is unused where the preprocessor leaves those out.
  std::string MarkBuffersOfVariants() const {
    std::string out;
    for (const Buffer& buffer : program_.buffers) {
      if (used_.contains(buffer.pointer) && !used_without_variants_.contains(buffer.pointer))
        out += MarkUnused(expressions_(buffer.pointer));
    }
    return out;
  }

  // These checks come before the first kernel, so a call that fails one of them has written nothing.
  std::string CheckSizes() {
    const Model& model = unit_.model;
    std::string out;
    for (size_t k = 0; k < signature_.sizes.size(); ++k) {
      const std::string name = CParameter{CParameter::kSize, "", signature_.sizes[k]}.SourceName();
      expressions_.SetName(model.sizes[k], name);
      if (model.CacheOfLength(k))
        out += absl::Substitute("  const int32_t $0 = state->$1;\n", name, signature_.sizes[k]);
      const std::string is_outside =
          absl::Substitute("$0 < $1_SIZE$2_MIN || $0 > $1_SIZE$2_MAX", name, unit_.MacroPrefix(), k);
      out += "  " + ReturnIf(is_outside, RunError::kSize);
    }
    for (const size_t k : signature_.lengths) {
      const Feedback& state = *model.CacheOfLength(k);
      const Expr overflows = model.LengthAfter(state) > state.cache->capacity;
      if (!Proven(!overflows)) out += "  " + ReturnIf(expressions_(overflows), RunError::kSize);
    }
    return out;
  }

  std::string AdvanceCaches() const {
    std::string out;
    for (const size_t k : signature_.lengths) {
      const Expr length = unit_.model.LengthAfter(*unit_.model.CacheOfLength(k));
      out += absl::Substitute("  state->$0 = (int32_t)($1);\n", signature_.sizes[k], expressions_(length));
    }
    return out;
  }

  std::string CallKernel(int kernel, const Exprs& arguments) const {
    const std::string list = Join(arguments, ", ", std::cref(expressions_));
    const std::optional<size_t> input = program_.kernels[kernel].row_reader;
    if (!input) return absl::Substitute("$0($1)", kernel_names_[kernel], list);
    return absl::Substitute("$0($1, $2)", ParameterName(CParameter::kRowReader, *input),
                            ParameterName(CParameter::kContext, *input), list);
  }

  // The call of a step's kernel, after those of its faster variants. In NAME_run, the hooks surround them.
  std::string CallStep(const Statement& statement, int indent) const {
    const Step& step = program_.steps[statement.number];
    const std::string margin(indent, ' ');
    std::string calls;
    for (const Statement& faster : statement.body) {
      const Target& variant = unit_.target.variants[*program_.kernels[faster.number].variant];
      calls += margin + CallIfSupported(variant, CallKernel(faster.number, faster.operands)) + "\n";
    }
    const std::string call = CallKernel(step.kernel, statement.operands);
    const bool can_fail = statement.kind == Statement::kCall;
    calls += margin + (can_fail ? ReturnIf(call + " != 0", RunError::kCall) : call + ";\n");
    if (is_preparation_) return calls;
    const auto hook = [&](const char* name) {
      return absl::Substitute("$0$1_KERNEL_$2($3);\n", margin, unit_.MacroPrefix(), name, statement.number);
    };
    return hook("BEGIN") + Comment(DescribeOrigins(step.origins), indent) + calls + hook("END");
  }

  const Unit& unit_;
  const Program& program_;
  const Signature& signature_;
  bool is_preparation_;
  const CFunction& function_;
  Strings kernel_names_;
  ExpressionWriter expressions_;
  absl::flat_hash_set<Expr> used_;  // Every subexpression of the program's body.
  absl::flat_hash_set<Expr> used_without_variants_;
};

}  // namespace

std::string DefineEntryPoint(const Unit& unit, const Program& program, LazyText& weights) {
  return EntryPointWriter(unit, program).Write(weights);
}

}  // namespace onnxcc
