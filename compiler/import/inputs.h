// Decides what each input of a model becomes: a constant, or a parameter whose dimensions are fixed or
// bounded.
//
// A dimension that the file leaves open takes the first of these that applies:
//   1. the shape of the input's --const or --shape;
//   2. a --dim for the axis itself ("x:1"), or for the dimension's name;
//   3. the size that the same name has in the --const or --shape of another input;
//   4. the size that a TFLite file suggests, or else 1 if it leads some input. Both come with a note.
// So with x[batch, T] and --dim 'T<=8', x becomes f32[1, T], and T a size that the caller passes.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "import/blockers.h"
#include "import/import.h"
#include "import/source.h"
#include "ops/form.h"

namespace onnxcc {

// The name by which --dim finds one axis of one input, whether or not it has a name of its own: "x:1".
std::string AxisName(const Declaration& input, size_t axis);

// Converts `tensor` to another element type. Refuses a value that would change, unless both types are floats.
Tensor Converted(const Tensor& tensor, DType type);

// The names, for --dim, of the dimensions that neither the model nor the options settle.
Strings OpenDimensions(const SourceGraph& graph, const ImportOptions& options);

class InputBinder {
 public:
  // Follows `imported.options`, and refuses any that names nothing in `graph`. Run-time sizes, constants and
  // notes are added to `imported` as they are found.
  InputBinder(const SourceGraph& graph, Imported& imported);

  // The value that --const gives the input, or null.
  const Data* ConstantFor(const Declaration& input) const;
  // The layout of an input that stays a parameter. Throws Blocked if it has open dimensions.
  Form FormFor(const Declaration& input);
  // The names, for --dim, of the input's open dimensions.
  Strings OpenAxes(const Declaration& input);

 private:
  bool HasGivenShape(const Declaration& input) const;
  void ReadConstant(const Declaration& input);
  void AdoptShape(const Declaration& input, const Ints& shape);
  void ShareRowCount(const Declaration& column);
  void AssumeBatchSize(const Declaration& input);
  void AssumeUsualSizes(const Declaration& input);
  void Assume(const Declaration& input, std::string_view what, const std::string& name, int64_t size);
  std::optional<Extent> ExtentFromOptions(const Declaration& input, const std::string& name);
  std::optional<Extent> ExtentOf(const Declaration& input, size_t axis);
  std::vector<Extent> ExtentsOf(const Declaration& input);

  Imported& imported_;
  const ImportOptions& options_;
  std::map<std::string, Data> constants_;
  std::map<std::string, int64_t> inferred_;  // The sizes that rules 3 and 4 give, by dimension.
  std::map<std::string, Expr> symbols_;      // The run-time size of each bounded dimension.
};

}  // namespace onnxcc
