// The inputs of a model: from their declarations and the options to parameters or constants.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "import/blockers.h"
#include "import/source.h"
#include "ops/form.h"

namespace onnxcc {

// The name by which --dim finds one axis of one input, whether or not it has a name of its own.
std::string AxisName(const Declaration& input, size_t axis);

// `tensor` with another element type. Only between float types may a value change.
Tensor Converted(const Tensor& tensor, DType type);

// The names, for --dim, of the dimensions that neither the model nor the options settle.
Strings OpenDimensions(const SourceGraph& graph, const ImportOptions& options);

class InputBinder {
 public:
  // Refuses options that name nothing in `graph`. Adds run-time sizes and notes to `imported`.
  InputBinder(const SourceGraph& graph, Imported& imported);

  // What --const made of the input, if anything.
  const Data* ConstantFor(const Declaration& input) const;
  Form FormFor(const Declaration& input);
  Strings OpenAxes(const Declaration& input);

 private:
  void Assume(const Declaration& input, std::string_view what, const std::string& name, int64_t size);
  void ReadConstant(const Declaration& input);
  void AdoptShape(const Declaration& input, const Ints& shape);
  std::vector<Extent> ExtentsOf(const Declaration& input);
  std::optional<Extent> ExtentFromOptions(const std::string& name, bool varies);
  std::optional<Extent> ExtentOf(const Declaration& input, size_t axis);

  Imported& imported_;
  const ImportOptions& options_;
  std::map<std::string, Data> constants_;
  std::map<std::string, int64_t> inferred_;  // Named dimensions that follow from another input.
  std::map<std::string, Expr> symbols_;
};

}  // namespace onnxcc
