// --custom-op: one node becomes a call of a C function of the application. Each tensor is passed with its
// shape and rank, and each attribute by value. A node with one input, one output and a float attribute gives:
//
//   int my_op(const float *input0, const int64_t *input0_shape, int input0_rank,
//             float *output0, const int64_t *output0_shape, int output0_rank, float alpha);
#include <absl/strings/ascii.h>
#include <absl/strings/substitute.h>

#include <algorithm>

#include "backends/backends.h"
#include "emit/expression.h"
#include "emit/names.h"
#include "emit/runtime.h"
#include "support/error.h"

namespace onnxcc {
namespace {

constexpr size_t kLongestString = 4095;  // C99 promises no longer string literal.

std::string StringAttribute(const std::string& text) {
  if (text.size() > kLongestString || text.find('\0') != std::string::npos)
    Unsupported("a string attribute with a zero byte, or of more than ", kLongestString,
                " bytes, is no C string");
  return StringLiteral(text);
}

std::string FloatLiteral(double x) { return Literal(DType::kF32, FromDouble(x, DType::kF32)); }
std::string IntLiteral(int64_t x) { return Literal(DType::kI64, x); }

// Collects the parameters of the user's function, and the arguments that the glue gives them.
class CustomCallWriter {
 public:
  void Add(const std::string& type, const std::string& name, std::string argument) {
    lines_.push_back(type + names_.Add(name));
    arguments_.push_back(std::move(argument));
  }

  void AddTensor(Site& site, const std::string& tensor, const std::string& name, std::string_view qualifier) {
    if (tensor.empty()) return;
    const Edge& edge = site.EdgeOf(tensor);
    Add(Cat(qualifier, StorageType(edge.type.dtype), " *"), name, edge.pointer);
    AddList("int64_t ", name + "_shape", name + "_rank", edge.type.shape,
            [&](const Expr& dim) { return site.Size(dim); });
    JoinLastTwoLines();
  }

  void AddAttribute(const std::string& name, const Attribute& value) {
    if (const auto* integer = std::get_if<int64_t>(&value))
      return Add("int64_t ", name, IntLiteral(*integer));
    if (const auto* real = std::get_if<double>(&value)) return Add("float ", name, FloatLiteral(*real));
    if (const auto* text = std::get_if<std::string>(&value))
      return Add("const char *", name, StringAttribute(*text));
    if (const auto* list = std::get_if<Ints>(&value))
      return AddList("int64_t ", name, name + "_count", *list, IntLiteral);
    if (const auto* list = std::get_if<Floats>(&value))
      return AddList("float ", name, name + "_count", *list, FloatLiteral);
    if (const auto* list = std::get_if<Strings>(&value))
      return AddList("char *const ", name, name + "_count", *list, StringAttribute);
    Unsupported("the attribute '", name,
                "' cannot be passed to a C function, which takes numbers, strings and ",
                "lists of them\n  make a tensor an input of the node");
  }

  Glue Finish(const std::string& function) const {
    return {.function = function,
            .declaration =
                Comment("The application defines this. It returns 0, or anything else to stop the run.") +
                absl::Substitute("int $0(\n    $1);\n", function, Join(lines_, ",\n    ")),
            .body = arrays_ + absl::Substitute("  return $0($1);\n", function, Join(arguments_))};
  }

 private:
  template <typename List, typename Show>
  void AddList(const std::string& type, const std::string& name, const std::string& count, const List& list,
               const Show& show) {
    const std::string array = list.empty() ? "NULL" : Cat("list", arguments_.size());
    if (!list.empty())
      arrays_ += absl::Substitute("  const $0$1[] = {$2};\n", type, array, Join(list, ", ", show));
    Add(Cat("const ", type, "*"), name, array);
    Add("int ", count, Cat(list.size()));
    JoinLastTwoLines();
  }

  void JoinLastTwoLines() {
    lines_[lines_.size() - 2] += ", " + lines_.back();
    lines_.pop_back();
  }

  NameTable names_;
  Strings lines_;  // The parameters of the prototype. Those that belong together share a line.
  Strings arguments_;
  std::string arrays_;
};

Glue BindCustom(const api::CustomOperator& settings, Site& site) {
  const SourceNode& node = site.region.graph.nodes[0];
  CustomCallWriter writer;
  for (size_t k = 0; k < node.inputs.size(); ++k)
    writer.AddTensor(site, node.inputs[k], Cat("input", k), "const ");
  for (size_t k = 0; k < node.outputs.size(); ++k)
    writer.AddTensor(site, node.outputs[k], Cat("output", k), "");
  for (const auto& [name, attribute] : node.attributes) writer.AddAttribute(name, attribute.value);
  site.scratch_bytes = settings.scratch_bytes;
  if (settings.scratch_bytes > 0) writer.Add("void *", "scratch", "scratch");
  return writer.Finish(settings.function);
}

// Whether the glue or the rest of the source has a variable or a function of this name.
bool IsUsedByGlue(const std::string& name) {
  const std::string stem = name.substr(0, name.find_last_not_of("0123456789") + 1);
  if (stem != name) return stem == "input" || stem == "output" || stem == "list";
  return name == "main" || name == "scratch" || name == "parallel_for";
}

bool IsDefinedByRuntime(const std::string& name) {
  const auto defines = [&](const Target& target) {
    return RuntimeFor(name, target) != RuntimeFor("", target);
  };
  return std::ranges::any_of(AllTargets(), defines);
}

}  // namespace

CustomOperator CustomFunction(api::CustomOperator settings) {
  if (settings.function.empty()) settings.function = Identifier(settings.name);
  CheckFunctionName(settings.function);
  return {settings.name, settings.like, [settings](Site& site) { return BindCustom(settings, site); }};
}

void CheckFunctionName(const std::string& name) {
  if (name != Identifier(name))
    Fail(Fault::kUsage, "'", name,
         "' cannot name a C function; use up to 40 letters, digits and single underscores");
  const bool is_reserved = name == absl::AsciiStrToLower(name) && NameTable().Add(name) != name;
  if (is_reserved || IsUsedByGlue(name) || IsDefinedByRuntime(name))
    Fail(Fault::kUsage, "C or the generated code already uses the name '", name, "'");
}

}  // namespace onnxcc
