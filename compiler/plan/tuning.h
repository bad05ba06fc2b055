// Measured schedules in place of the cost model's. docs/tuning.md describes the file.
#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "plan/tiling.h"

namespace onnxcc {

using ScheduleFields = std::map<std::string, std::string>;

struct TuningEntry {
  std::string target;
  std::string kernel;
  ScheduleFields schedule;
  int line = 0;  // In the file that it was read from.
};

struct Tuning {
  std::vector<TuningEntry> entries;
};

// A text that is not a whole tuning file of a known version is Fault::kInvalid.
Tuning ParseTuning(std::string_view text);
std::string PrintTuning(const Tuning& tuning);

// What a reduction computes, in terms of numbers alone, so that it outlives changes to the IR and its text.
std::string KernelKey(const Node& reduction);
ScheduleFields FieldsOf(const Tiling& tiling);

// Chooses only among what the cost model offers, so that no file can make the code wrong.
class TunedChoice {
 public:
  TunedChoice(const Tuning& tuning, std::string_view target);

  Tiling operator()(const Node& reduction, const std::vector<Tiling>& ranked);
  // Says which entries had no effect.
  std::vector<std::string> Notes() const;

 private:
  const Tuning& tuning_;
  std::string target_;
  std::map<std::string, const TuningEntry*> entries_;  // Those for the target, by kernel.
  // The lines of the entries whose kernel was found, and of those whose schedule was on offer too.
  std::set<int> met_;
  std::set<int> applied_;
};

}  // namespace onnxcc
