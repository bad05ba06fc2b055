// Top-1 accuracy, for `verify --labels`.
#pragma once

#include <variant>

#include "import/data.h"
#include "tools/job.h"

namespace onnxcc {

// A class is a number, or a text that spells no number.
using ClassLabel = std::variant<int64_t, std::string>;
using ClassLabels = std::vector<ClassLabel>;

// The true classes: the array `name` in the job's data, or else the file of that name. Rows of one-hot labels
// give their positions.
ClassLabels ReadLabels(const Job& job, const std::string& name);

class Predictions {
 public:
  // Adds the class that each row of `output` stands for: its greatest element, or if it has only one, whether
  // that is above one half. An output of one integer or string for each row is the class itself.
  void Add(const Data& data, const std::optional<Quantization>& quantization);

  // Refuses another number of labels, and a label that the model could never give.
  double ShareRight(const ClassLabels& labels) const;

 private:
  ClassLabels classes_;
  Interval possible_;  // The classes that the model can give, if they are numbers.
  bool is_text_ = false;
};

}  // namespace onnxcc
