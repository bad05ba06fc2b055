// Build k of the model gives every kernel its k-th best schedule, so the number of builds does not grow with
// the model, and each kernel is measured among its real neighbours. The winners are then built together and
// measured against the first build.
#include "tools/tune.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <regex>

#include "analysis/formula.h"
#include "support/error.h"
#include "tools/bench.h"
#include "tools/build_folder.h"
#include "tools/tolerance.h"

namespace onnxcc {
namespace {

// The builds take turns, so that a busy moment of the machine does not fall on one alone.
constexpr int kTurns = 5;
// A time must beat the cost model's choice by this much, or it may be noise.
constexpr double kLeastGain = 0.03;
constexpr double kUnmeasured = std::numeric_limits<double>::infinity();

// A Tiling points into the target of one compilation, so it cannot be kept.
struct Candidate {
  ScheduleFields fields;
  std::string description;
};

// All the reductions with one KernelKey(). They share a schedule, so they are tuned together.
struct KernelClass {
  std::string key;
  std::vector<Origins> nodes;
  int64_t macs = 0;
  std::vector<Candidate> candidates;
  std::vector<double> costs;  // One for each build.
  size_t best = 0;            // Which of the candidates.

  // Whether the kernel comes from the nodes of one of these reductions.
  bool Made(const KernelReport& kernel) const {
    const auto named = [&](const Origin& origin) { return std::ranges::count(kernel.origins, origin) > 0; };
    return std::ranges::any_of(nodes, [&](const Origins& origins) {
      return !origins.empty() && std::ranges::all_of(origins, named);
    });
  }
};

class Tuner {
 public:
  Tuner(const Job& job, const TuneOptions& options, const Workload& workload)
      : job_(job),
        options_(options),
        imported_(workload.imported),
        tolerances_(workload.imported, job.compile.precision),
        arguments_(workload.arguments),
        notes_(workload.imported.notes) {}

  Tuned Run() {
    // The first build finds the reductions and their candidates.
    for (size_t k = 0; k == 0 || k < MostCandidates(); ++k)
      AddBuild(Cat("candidate ", k + 1, " of up to ", options_.candidates),
               [k](const KernelClass&) { return k; });
    unit_ = ChooseUnit();
    Tuned tuned{
        .target = builds_[0]->report().target, .tools = builds_[0]->toolchain().Description(), .unit = unit_};
    MeasureKernels();
    for (KernelClass& kernel_class : classes_)
      ChooseBest(kernel_class, builds_[0]->on_board() ? 0 : kLeastGain);
    MeasureWhole(tuned);
    for (const KernelClass& kernel_class : classes_) {
      // A kernel that these inputs do not reach has no measurement.
      if (kernel_class.costs.empty() || kernel_class.costs[0] == 0) continue;
      tuned.tuning.entries.push_back({std::string(ScheduledTarget(FindTarget(tuned.target)).name),
                                      kernel_class.key, kernel_class.candidates[kernel_class.best].fields});
      tuned.kernels.push_back({kernel_class.nodes[0], kernel_class.candidates[0].description,
                               kernel_class.candidates[kernel_class.best].description, kernel_class.costs[0],
                               kernel_class.costs[kernel_class.best]});
    }
    if (tuned.kernels.empty()) notes_.emplace_back("no kernel that ran has a schedule to choose");
    builds_[0]->AddNotesTo(notes_);
    tuned.notes = notes_;
    return tuned;
  }

 private:
  enum class Scope : uint8_t { kWholeModel, kEachKernel };

  size_t MostCandidates() const {
    size_t most = 0;
    for (const KernelClass& kernel_class : classes_) most = std::max(most, kernel_class.candidates.size());
    return most;
  }

  KernelClass& ClassOfReduction(const Node& reduction, const std::vector<Tiling>& ranked) {
    const std::string key = KernelKey(reduction);
    auto kernel_class = std::ranges::find(classes_, key, &KernelClass::key);
    if (kernel_class == classes_.end()) {
      kernel_class = classes_.insert(kernel_class, KernelClass{.key = key, .macs = MacsOf(reduction)});
      std::set<ScheduleFields> seen;
      for (const Tiling& tiling : ranked) {
        if (std::ssize(seen) < options_.candidates && seen.insert(FieldsOf(tiling)).second)
          kernel_class->candidates.push_back({FieldsOf(tiling), Describe(tiling)});
      }
    }
    if (!std::ranges::count(kernel_class->nodes, reduction.origins))
      kernel_class->nodes.push_back(reduction.origins);
    return *kernel_class;
  }

  void AddBuild(const std::string& title, const std::function<size_t(const KernelClass&)>& pick) {
    Job job = job_;
    job.progress = [this, title](const std::string& step) { job_.progress(Cat(title, ": ", step)); };
    if (!job.tools.keep.empty()) job.tools.keep /= Cat("build", builds_.size());
    job.compile.tuning = nullptr;
    job.compile.choose_tiling = [&](const Node& reduction, const std::vector<Tiling>& ranked) {
      const KernelClass& kernel_class = ClassOfReduction(reduction, ranked);
      const size_t k = pick(kernel_class) < kernel_class.candidates.size() ? pick(kernel_class) : 0;
      const auto found = std::ranges::find(ranked, kernel_class.candidates[k].fields, FieldsOf);
      return k == 0 || found == ranked.end() ? ranked.front() : *found;
    };
    try {
      builds_.push_back(std::make_unique<Harness>(imported_.model, job));
    } catch (const Error& error) {
      if (builds_.empty() || error.fault() != Fault::kOverBudget) throw;
      builds_.emplace_back();
      notes_.push_back(title + " is left out: it does not meet the budget");
    }
  }

  CostUnit ChooseUnit() {
    Harness& untuned = *builds_[0];
    const bool traces = untuned.toolchain().EstimatesCycles() &&
                        untuned.Run({{.arguments = arguments_, .profile = true}})[0].cost <= kLongestTrace;
    return traces ? CostUnit::kEstimatedCycles : untuned.toolchain().Unit();
  }

  Outcome InCycles(Harness& build, Outcome outcome) const {
    const RunCycles cycles = build.EstimateCycles(arguments_);
    outcome.cost = std::round(cycles.total.board);
    for (size_t k = 0; k < cycles.kernels.size(); ++k)
      outcome.kernels[k].cost = std::round(cycles.kernels[k].board);
    return outcome;
  }

  int Turns() const { return builds_[0]->on_board() ? 1 : kTurns; }

  bool Agrees(const std::vector<Tensor>& results) const {
    if (results == expected_) return true;
    const auto named = [&](const auto& ports) { return NamedOutputs(imported_, arguments_.sizes, ports); };
    return std::ranges::all_of(tolerances_.Compare(arguments_, named(results), named(expected_)),
                               &Comparison::agrees);
  }

  // Drops a build that does not give the outputs of the first.
  std::optional<Outcome> MeasureBuild(size_t build, Scope scope) {
    const bool profile = scope == Scope::kEachKernel;
    if (!builds_[build]) return std::nullopt;
    const double seconds = builds_[0]->on_board() ? 0 : options_.seconds / kTurns;
    // An estimate of cycles leaves the hooks out, and off a board idle ones cost next to nothing. Either
    // saves a build.
    const bool in_cycles = unit_ == CostUnit::kEstimatedCycles;
    std::vector<Trial> trials = {
        {.arguments = arguments_, .seconds = seconds, .profile = profile || in_cycles}};
    if (!profile && !builds_[0]->on_board()) trials.push_back({.arguments = arguments_, .profile = true});
    const Outcome outcome = builds_[build]->Run(trials)[0];
    if (build == 0) {
      ExpectAccepted(outcome);
      expected_ = outcome.results;
    }
    if (outcome.failure.empty() && Agrees(outcome.results))
      return in_cycles ? InCycles(*builds_[build], outcome) : outcome;
    notes_.push_back(
        Cat("build ", build + 1, " is left out: its outputs differ from those of the untuned model"));
    builds_[build].reset();
    return std::nullopt;
  }

  // Counts the kernels that a schedule adds, such as transposes. Where one ONNX node makes several
  // contractions, their sizes tell them apart.
  double CostOf(const KernelClass& kernel_class, const Report& report, const Outcome& outcome) const {
    double cost = 0;
    for (size_t k = 0; k < report.kernels.size(); ++k) {
      const KernelReport& kernel = report.kernels[k];
      const auto owns = [&](const KernelClass& other) {
        return other.macs == kernel.macs && other.Made(kernel);
      };
      if (kernel_class.Made(kernel) &&
          (kernel.macs == 0 || owns(kernel_class) || std::ranges::none_of(classes_, owns)))
        cost += outcome.kernels[k].cost;
    }
    return cost;
  }

  void MeasureKernels() {
    for (KernelClass& kernel_class : classes_) kernel_class.costs.assign(builds_.size(), kUnmeasured);
    for (int turn = 0; turn < Turns(); ++turn) {
      for (size_t build = 0; build < builds_.size(); ++build) {
        const std::optional<Outcome> outcome = MeasureBuild(build, Scope::kEachKernel);
        for (KernelClass& kernel_class : classes_) {
          double& cost = kernel_class.costs[build];
          cost = outcome ? std::min(cost, CostOf(kernel_class, builds_[build]->report(), *outcome))
                         : kUnmeasured;
        }
      }
    }
  }

  static void ChooseBest(KernelClass& kernel_class, double least_gain) {
    for (size_t k = 1; k < kernel_class.candidates.size(); ++k) {
      if (kernel_class.costs[k] <
          std::min(kernel_class.costs[kernel_class.best], kernel_class.costs[0] * (1 - least_gain)))
        kernel_class.best = k;
    }
  }

  void MeasureWhole(Tuned& tuned) {
    const bool changed =
        std::ranges::any_of(classes_, [](const KernelClass& kernel_class) { return kernel_class.best > 0; });
    if (changed)
      AddBuild("the best of each", [](const KernelClass& kernel_class) { return kernel_class.best; });
    tuned.untuned_cost = tuned.cost = kUnmeasured;
    for (int turn = 0; turn < Turns(); ++turn) {
      tuned.untuned_cost = std::min(tuned.untuned_cost, MeasureBuild(0, Scope::kWholeModel).value().cost);
      const std::optional<Outcome> outcome =
          changed ? MeasureBuild(builds_.size() - 1, Scope::kWholeModel) : std::nullopt;
      tuned.cost = outcome ? std::min(tuned.cost, outcome->cost) : kUnmeasured;
    }
    if (tuned.cost < tuned.untuned_cost) return;
    if (changed)
      notes_.emplace_back(
          "together, the fastest kernels did not make the model faster, so the file keeps the untuned "
          "schedules");
    for (KernelClass& kernel_class : classes_) kernel_class.best = 0;
    tuned.cost = tuned.untuned_cost;
  }

  const Job& job_;
  const TuneOptions& options_;
  const Imported& imported_;
  Tolerances tolerances_;
  const Arguments& arguments_;
  std::vector<std::string> notes_;
  std::vector<KernelClass> classes_;
  std::vector<std::unique_ptr<Harness>> builds_;  // Null where one was left out.
  std::vector<Tensor> expected_;
  CostUnit unit_ = CostUnit::kNanoseconds;
};

// Copies the entries of `earlier` for the targets and kernels that `tuning` has none for.
void KeepOtherEntries(const Tuning& earlier, Tuning& tuning) {
  for (const TuningEntry& old : earlier.entries) {
    const auto replaces = [&](const TuningEntry& entry) {
      return entry.target == old.target && entry.kernel == old.kernel;
    };
    if (std::ranges::none_of(tuning.entries, replaces)) tuning.entries.push_back(old);
  }
}

}  // namespace

Tuned Tune(const Job& job, const TuneOptions& options) {
  std::error_code not_kept;
  for (const auto& entry : std::filesystem::directory_iterator(job.tools.keep, not_kept)) {
    if (std::regex_match(entry.path().filename().string(), std::regex(R"(build\d+)")))
      CheckBuildFolder(entry);
  }
  const Workload workload = ReadWorkload(ModelLoader(job));
  Tuned tuned = Tuner(job, options, workload).Run();
  if (job.compile.tuning) KeepOtherEntries(*job.compile.tuning, tuned.tuning);
  return tuned;
}

}  // namespace onnxcc
