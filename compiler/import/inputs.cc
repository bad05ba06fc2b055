#include "import/inputs.h"

#include <algorithm>
#include <set>

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include "ir/shape.h"
#include "support/spelling.h"

namespace onnxcc {
namespace {

bool IsInSequence(const Declaration& input) {
  return std::ranges::count(input.containers, Data::kSequence) > 0;
}

// The name by which messages tell the user to settle an axis.
std::string DimName(const Declaration& input, size_t axis) {
  const std::string& own = (*input.dims)[axis].name;
  return own.empty() ? AxisName(input, axis) : own;
}

template <typename Map>
void ExpectKeysAmong(const Map& given, const std::set<std::string>& known, std::string_view option,
                     std::string_view what) {
  for (const auto& [name, value] : given) {
    if (known.contains(name)) continue;
    Fail(Fault::kUsage, option, ": the model has no ", what, " '", name, "'",
         DidYouMean(name, {known.begin(), known.end()}), known.empty() ? "" : "\n  it has " + Join(known));
  }
}

void CheckOptions(const SourceGraph& graph, const ImportOptions& options) {
  std::set<std::string> inputs;
  std::set<std::string> dims;
  for (const Declaration& input : graph.inputs) {
    inputs.insert(input.name);
    for (size_t axis = 0; input.dims && axis < input.dims->size(); ++axis) {
      const DeclaredDim& dim = (*input.dims)[axis];
      if (!dim.name.empty()) dims.insert(dim.name);
      if (!dim.size) dims.insert(AxisName(input, axis));
    }
  }
  ExpectKeysAmong(options.shapes, inputs, "--shape", "input");
  ExpectKeysAmong(options.constants, inputs, "--const", "input");
  ExpectKeysAmong(options.values, inputs, "--const", "input");
  ExpectKeysAmong(options.dims, dims, "--dim", "open dimension");
  ExpectKeysAmong(options.dim_bounds, dims, "--dim", "open dimension");
  for (const auto& [name, bound] : options.dim_bounds) {
    if (options.dims.contains(name)) Fail(Fault::kUsage, "--dim: '", name, "' is both fixed and bounded");
  }
}

// Parses numbers separated by commas into a vector. Returns nothing for any other text, which is then a file
// name.
std::optional<Tensor> ParseNumbers(const std::string& text) {
  Ints integers;
  Floats numbers;
  for (const absl::string_view word : absl::StrSplit(text, absl::ByAnyChar(", []"), absl::SkipEmpty())) {
    absl::string_view digits = word;
    if (word == "true") digits = "1";
    if (word == "false") digits = "0";
    if (!absl::SimpleAtod(digits, &numbers.emplace_back())) return std::nullopt;
    if (int64_t integer = 0; absl::SimpleAtoi(digits, &integer)) integers.push_back(integer);
  }
  const Ints dims = {std::ssize(numbers)};
  return integers.size() == numbers.size() ? Tensor::FromInts(DType::kI64, dims, integers)
                                           : Tensor::FromDoubles(DType::kF64, dims, numbers);
}

// Gives the numbers of a --const the shape of their input. The first open axis takes what the other axes
// leave, and a single number is repeated to fill the shape.
Tensor InShapeOfInput(const Tensor& numbers, const Declaration& input, const ImportOptions& options) {
  Ints dims;
  if (const auto given = options.shapes.find(input.name); given != options.shapes.end()) {
    dims = given->second;
  } else if (input.dims) {
    for (const DeclaredDim& dim : *input.dims) dims.push_back(dim.size.value_or(1));
    const auto open = std::ranges::find(*input.dims, std::optional<int64_t>(), &DeclaredDim::size);
    if (open != input.dims->end()) {
      dims[open - input.dims->begin()] = numbers.size() / std::max<int64_t>(ElementCount(dims), 1);
    }
  } else if (numbers.size() != 1) {
    return numbers;
  }
  if (numbers.size() == ElementCount(dims)) return numbers.Reshaped(dims);
  if (numbers.size() != 1) Fail(Fault::kUsage, numbers.size(), " numbers do not fill [", Join(dims), "]");
  CheckSize(ToShape(dims));
  Tensor filled(numbers.dtype(), dims);
  for (int64_t k = 0; k < filled.size(); ++k) filled.Set(k, numbers.At(0));
  return filled;
}

std::string UnboundReason(const Declaration& input, size_t axis) {
  const std::string& own = (*input.dims)[axis].name;
  const std::string name = DimName(input, axis);
  const auto show = [](const DeclaredDim& dim) { return dim.size ? Cat(*dim.size) : "N"; };
  const std::string fix = own.empty()
                              ? "--shape " + ShellWord(input.name + "=" + Join(*input.dims, "x", show))
                              : "--dim " + ShellWord(name + "=N");
  return Cat("the dimension '", name, "' (axis ", axis, ") is unbound\n  fix it with ", fix,
             ", or bound it with --dim ", ShellWord(name + "<=N"));
}

}  // namespace

std::string AxisName(const Declaration& input, size_t axis) { return Cat(input.name, ":", axis); }

Tensor Converted(const Tensor& tensor, DType type) {
  if (tensor.dtype() == type) return tensor;
  Tensor converted(type, tensor.dims());
  for (int64_t k = 0; k < tensor.size(); ++k) {
    converted.Set(k, Convert(tensor.At(k), tensor.dtype(), type));
    if (converted.Double(k) != tensor.Double(k) && !(IsFloat(type) && IsFloat(tensor.dtype()))) {
      Invalid("the ", tensor.dtype(), " value ", tensor.Double(k), " is not one of ", type);
    }
  }
  return converted;
}

Strings OpenDimensions(const SourceGraph& graph, const ImportOptions& options) {
  Imported scratch{.options = options};
  // A signature lacks the inputs that are weights too, which --const may still name.
  std::erase_if(scratch.options.constants, [&](const auto& constant) {
    return std::ranges::count(graph.inputs, constant.first, &Declaration::name) == 0;
  });
  InputBinder binder(graph, scratch);
  Strings names;
  for (const Declaration& input : graph.inputs) {
    if (!graph.initializers.contains(input.name)) AddNew(names, binder.OpenAxes(input));
  }
  return names;
}

InputBinder::InputBinder(const SourceGraph& graph, Imported& imported)
    : imported_(imported), options_(imported.options) {
  CheckOptions(graph, options_);
  for (const Declaration& input : graph.inputs) {
    InContext(Cat("input '", input.name, "'"), [&] {
      ReadConstant(input);
      if (const Data* data = ConstantFor(input)) {
        AdoptShape(input, data->shape());
      } else if (options_.shapes.contains(input.name)) {
        AdoptShape(input, options_.shapes.at(input.name));
      }
    });
  }
  for (const Declaration& input : graph.inputs) {
    if (input.is_column) ShareRowCount(input);
  }
  for (const Declaration& input : graph.inputs) {
    if (!graph.initializers.contains(input.name)) AssumeBatchSize(input);
  }
  for (const Declaration& input : graph.inputs) AssumeUsualSizes(input);
}

bool InputBinder::HasGivenShape(const Declaration& input) const {
  return ConstantFor(input) != nullptr || options_.shapes.contains(input.name);
}

// What an option says of the rows of one column holds for the other columns too.
void InputBinder::ShareRowCount(const Declaration& column) {
  const std::string& shared = column.dims.value()[0].name;
  if (options_.FixesOrBounds(AxisName(column, 0)) && !options_.FixesOrBounds(shared))
    imported_.options.dim_aliases.emplace(shared, AxisName(column, 0));
}

// An open leading dimension is taken for the batch. If it has a name, it gets that size wherever else it
// stands.
void InputBinder::AssumeBatchSize(const Declaration& input) {
  if (!input.dims || input.dims->empty() || IsInSequence(input) || HasGivenShape(input) || ExtentOf(input, 0))
    return;
  Assume(input, "leading dimension", DimName(input, 0), input.dims->front().usual_size.value_or(1));
}

void InputBinder::AssumeUsualSizes(const Declaration& input) {
  if (!input.dims || HasGivenShape(input)) return;
  for (size_t axis = 1; axis < input.dims->size(); ++axis) {
    const std::optional<int64_t> usual = (*input.dims)[axis].usual_size;
    if (usual && !ExtentOf(input, axis)) Assume(input, "dimension", AxisName(input, axis), *usual);
  }
}

void InputBinder::Assume(const Declaration& input, std::string_view what, const std::string& name,
                         int64_t size) {
  inferred_[name] = size;
  imported_.notes.push_back(Cat("the ", what, " '", name, "' of input '", input.name, "' is taken as ", size,
                                "; change it with --dim ", ShellWord(name + "=N")));
}

void InputBinder::ReadConstant(const Declaration& input) {
  Data data;
  if (const auto value = options_.values.find(input.name); value != options_.values.end()) {
    data.tensor = value->second;
  } else if (const auto text = options_.constants.find(input.name); text != options_.constants.end()) {
    const std::optional<Tensor> numbers = ParseNumbers(text->second);
    data = numbers ? Data{.tensor = InShapeOfInput(*numbers, input, options_)} : ReadData(text->second);
  } else {
    return;
  }
  if (!input.containers.empty() || input.is_map) Unsupported("only a tensor can be made a constant");
  if (data.kind != input.kind()) Fail(Fault::kUsage, "--const gives strings for numbers, or the reverse");
  if (data.kind == Data::kTensor && input.HasElementType()) {
    data.tensor = Converted(data.tensor, ElementType(input.element_type));
  }
  if (data.kind == Data::kTensor) imported_.constants[input.name] = data.tensor;
  constants_[input.name] = std::move(data);
}

// Checks a given shape against the declaration and against --dim, and learns the sizes of its named
// dimensions.
void InputBinder::AdoptShape(const Declaration& input, const Ints& shape) {
  if (!input.dims) return;
  if (shape.size() != input.dims->size()) {
    Fail(Fault::kUsage, "it has rank ", input.dims->size(), ", but is given the shape [", Join(shape), "]");
  }
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const auto& [size, name, usual_size] = (*input.dims)[axis];
    if (size && *size != shape[axis]) {
      imported_.notes.push_back(Cat("axis ", axis, " of input '", input.name, "' is declared as ", *size,
                                    ", but compiled as ", shape[axis]));
    }
    if (options_.dims.contains(name) && options_.dims.at(name) != shape[axis]) {
      Fail(Fault::kUsage, "its shape [", Join(shape), "] contradicts --dim ", name, "=",
           options_.dims.at(name));
    }
    if (!name.empty() && !IsInSequence(input)) inferred_.emplace(name, shape[axis]);
  }
}

const Data* InputBinder::ConstantFor(const Declaration& input) const {
  const auto found = constants_.find(input.name);
  return found == constants_.end() ? nullptr : &found->second;
}

std::optional<Extent> InputBinder::ExtentFromOptions(const Declaration& input, const std::string& name) {
  if (options_.dim_aliases.contains(name)) return ExtentFromOptions(input, options_.dim_aliases.at(name));
  if (const auto fixed = options_.dims.find(name); fixed != options_.dims.end()) return Fixed(fixed->second);
  const auto bound = options_.dim_bounds.find(name);
  if (bound == options_.dim_bounds.end()) return std::nullopt;
  // The elements of a sequence may differ in size, so they share no symbol.
  if (IsInSequence(input)) return Extent{.bound = bound->second};
  const Interval range{options_.dim_floors.contains(name) ? options_.dim_floors.at(name) : 1, bound->second};
  if (range.min > range.max)
    Fail(Fault::kUsage, "--dim: the bound of '", name, "' must be at least ", range.min);
  const auto [symbol, is_new] = symbols_.try_emplace(name);
  if (is_new) symbol->second = imported_.model.sizes.emplace_back(Symbol(name, range));
  return Fixed(symbol->second);
}

std::optional<Extent> InputBinder::ExtentOf(const Declaration& input, size_t axis) {
  const DeclaredDim& dim = (*input.dims)[axis];
  if (dim.size) return Fixed(*dim.size);
  for (const std::string& name : {AxisName(input, axis), dim.name}) {
    if (std::optional<Extent> extent = ExtentFromOptions(input, name)) return extent;
    if (inferred_.contains(name) && !IsInSequence(input)) return Fixed(inferred_.at(name));
  }
  return std::nullopt;
}

std::vector<Extent> InputBinder::ExtentsOf(const Declaration& input) {
  std::vector<Extent> extents;
  if (const auto given = options_.shapes.find(input.name); given != options_.shapes.end()) {
    for (const int64_t size : given->second) {
      const bool varies = IsInSequence(input) && !(input.dims && (*input.dims)[extents.size()].size);
      extents.push_back(varies ? Extent{.bound = size} : Fixed(size));
    }
    return extents;
  }
  if (!input.dims)
    Unsupported("its shape is not declared\n  give it with --shape ", ShellWord(input.name + "=AxB"));
  Blockers unbound;
  for (size_t axis = 0; axis < input.dims->size(); ++axis) {
    if (const std::optional<Extent> extent = ExtentOf(input, axis)) {
      extents.push_back(*extent);
    } else {
      unbound.push_back({Fault::kUnsupported, Cat("input '", input.name, "'"), UnboundReason(input, axis)});
    }
  }
  if (!unbound.empty()) throw Blocked(std::move(unbound));
  return extents;
}

Strings InputBinder::OpenAxes(const Declaration& input) {
  Strings names;
  if (!input.dims || HasGivenShape(input)) return names;
  for (size_t axis = 0; axis < input.dims->size(); ++axis) {
    if (!ExtentOf(input, axis)) names.push_back(DimName(input, axis));
  }
  return names;
}

Form InputBinder::FormFor(const Declaration& input) {
  if (input.is_map) Unsupported("a map is supported as an input only for one DictVectorizer");
  if (!input.HasElementType()) Invalid("it has no element type");
  const Limits& limits = options_.limits;
  Form form = input.HoldsStrings() ? Form{Form::kStrings, DType::kU8, ExtentsOf(input), limits.string}
                                   : Form{Form::kTensor, ElementType(input.element_type), ExtentsOf(input)};
  CheckSize(ToShape(form.Bounds()));
  for (size_t k = input.containers.size(); k-- > 0;) {
    form = input.containers[k] == Data::kSequence ? Container(Form::kSequence, form, limits.sequence)
                                                  : Container(Form::kOptional, form, 1);
  }
  return form;
}

}  // namespace onnxcc
