// An input in the form in which a sensor gives it: as bytes, in another layout, not yet normalised, or a few
// rows at a time.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/model.h"
#include "support/text.h"

namespace onnxcc {

// --input NAME[,type=u8][,layout=nhwc][,mean=A/B/C][,std=A/B/C][,rows=N]
struct InputForm {
  std::string name;
  std::optional<DType> type;
  std::optional<bool> channels_last;
  // Each of these is empty, or has one value for all channels, or one for each.
  std::vector<double> mean;
  std::vector<double> deviation;
  std::optional<int64_t> rows;
};

// How the tensor that the caller passes and the one that the model declares follow from each other.
class InputConversion {
 public:
  // Refuses a form that does not fit the input.
  InputConversion(const Model& model, InputForm form);

  size_t port() const { return port_; }
  const std::string& name() const { return form_.name; }
  const TensorType& declared() const { return declared_; }
  const TensorType& passed() const { return passed_; }

  // Gives `model` the input in the caller's form.
  void ApplyTo(Model& model) const;

  const Strings& notes() const { return notes_; }

  // What the caller would pass for the model to see a tensor.
  struct Nearest {
    Tensor tensor;
    bool is_exact = true;  // Whether the model then sees the tensor itself, up to the rounding of floats.
    double clipped = 0;    // The share of the elements that the caller's type cannot reach.
  };
  Nearest Passed(const Tensor& tensor) const;

 private:
  std::optional<int64_t> FindChannels(const Graph& graph);
  void ChooseLayout();
  void CheckArithmetic() const;
  void CheckIntegerRange() const;
  bool ChangesValues() const;
  Value Declared(Value passed) const;

  InputForm form_;
  size_t port_;
  TensorType declared_;
  TensorType passed_;
  std::optional<int64_t> channel_axis_;  // An axis of the declared tensor. A grey image may have none.
  int64_t row_axis_ = 0;                 // An axis of the passed tensor.
  Ints order_;                           // Axis k of the passed tensor is axis order_[k] of the declared one.
  Strings notes_;
};

// Lets the first layers read input bytes directly, wherever that is exact. With `keeps_integers`, only where
// their products can then be made of integers.
Graph FoldInputConversions(const Graph& graph, bool keeps_integers);

// Gives each input that arrives by rows the layout in which a row is one run of memory, and marks its
// parameter. See ParameterOp::rows_per_read.
Graph WithRowsFirst(const Graph& graph, const std::vector<Port>& inputs);

}  // namespace onnxcc
