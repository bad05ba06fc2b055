// Top-1 accuracy, for `verify --labels`.
#pragma once

#include "import/data.h"
#include "tools/job.h"

namespace onnxcc {

// The true classes: the array `name` in the job's data, or else the file of that name. Rows of one-hot labels
// give their positions.
Ints ReadLabels(const Job& job, const std::string& name);

class Predictions {
 public:
  // Adds the class that each row of `output` stands for: its greatest element, or if it has only one, whether
  // that is above one half. An output of one integer or string for each row is the class itself.
  void Add(const Data& data, const std::optional<Quantization>& quantization);

  // Refuses another number of labels, and a label that the model could never give.
  double ShareRight(const Ints& labels) const;

 private:
  Ints classes_;
  Interval possible_;
  bool is_text_ = false;
};

}  // namespace onnxcc
