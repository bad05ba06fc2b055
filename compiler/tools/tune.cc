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

// All the reductions with one key.
struct Subject {
  std::string key;
  std::vector<Origins> nodes;
  int64_t macs = 0;
  std::vector<Candidate> candidates;
  std::vector<double> costs;  // In each build.
  size_t best = 0;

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
    for (size_t k = 0; k == 0 || k < MostCandidates(); ++k)
      AddBuild(Cat("candidate ", k + 1, " of up to ", options_.candidates),
               [k](const Subject&) { return k; });
    unit_ = ChooseUnit();
    Tuned tuned{
        .target = builds_[0]->report().target, .tools = builds_[0]->toolchain().Description(), .unit = unit_};
    MeasureKernels();
    for (Subject& subject : subjects_) ChooseBest(subject, builds_[0]->on_board() ? 0 : kLeastGain);
    MeasureWhole(tuned);
    for (const Subject& subject : subjects_) {
      // A kernel that these inputs do not reach has no measurement.
      if (subject.costs.empty() || subject.costs[0] == 0) continue;
      tuned.tuning.entries.push_back({std::string(ScheduledTarget(FindTarget(tuned.target)).name),
                                      subject.key, subject.candidates[subject.best].fields});
      tuned.kernels.push_back({subject.nodes[0], subject.candidates[0].description,
                               subject.candidates[subject.best].description, subject.costs[0],
                               subject.costs[subject.best]});
    }
    if (tuned.kernels.empty()) notes_.emplace_back("no kernel that ran has a schedule to choose");
    builds_[0]->AddNotesTo(notes_);
    tuned.notes = notes_;
    return tuned;
  }

 private:
  size_t MostCandidates() const {
    size_t most = 0;
    for (const Subject& subject : subjects_) most = std::max(most, subject.candidates.size());
    return most;
  }

  Subject& SubjectOf(const Node& reduction, const std::vector<Tiling>& ranked) {
    const std::string key = KernelKey(reduction);
    auto subject = std::ranges::find(subjects_, key, &Subject::key);
    if (subject == subjects_.end()) {
      subject = subjects_.insert(subject, Subject{.key = key, .macs = MacsOf(reduction)});
      std::set<ScheduleFields> seen;
      for (const Tiling& tiling : ranked) {
        if (std::ssize(seen) < options_.candidates && seen.insert(FieldsOf(tiling)).second)
          subject->candidates.push_back({FieldsOf(tiling), Describe(tiling)});
      }
    }
    if (!std::ranges::count(subject->nodes, reduction.origins)) subject->nodes.push_back(reduction.origins);
    return *subject;
  }

  void AddBuild(const std::string& title, const std::function<size_t(const Subject&)>& pick) {
    Job job = job_;
    job.progress = [this, title](const std::string& step) { job_.progress(Cat(title, ": ", step)); };
    if (!job.tools.keep.empty()) job.tools.keep /= Cat("build", builds_.size());
    job.compile.tuning = nullptr;
    job.compile.choose_tiling = [&](const Node& reduction, const std::vector<Tiling>& ranked) {
      const Subject& subject = SubjectOf(reduction, ranked);
      const size_t k = pick(subject) < subject.candidates.size() ? pick(subject) : 0;
      const auto found = std::ranges::find(ranked, subject.candidates[k].fields, FieldsOf);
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
  std::optional<Outcome> Try(size_t build, bool profile) {
    if (!builds_[build]) return std::nullopt;
    const double seconds = builds_[0]->on_board() ? 0 : options_.seconds / kTurns;
    // An estimate of cycles leaves the hooks out, and off a board idle ones cost next to nothing. Either
    // saves a build.
    const bool in_cycles = unit_ == CostUnit::kEstimatedCycles;
    std::vector<Trial> trials = {
        {.arguments = arguments_, .seconds = seconds, .profile = profile || in_cycles}};
    if (!profile && !builds_[0]->on_board()) trials.push_back({.arguments = arguments_, .profile = true});
    const Outcome outcome = builds_[build]->Run(trials)[0];
    if (build == 0) ExpectAccepted(outcome);
    if (build == 0) expected_ = outcome.results;
    if (outcome.failure.empty() && Agrees(outcome.results))
      return in_cycles ? InCycles(*builds_[build], outcome) : outcome;
    notes_.push_back(
        Cat("build ", build + 1, " is left out: its outputs differ from those of the untuned model"));
    builds_[build].reset();
    return std::nullopt;
  }

  // Counts the kernels that a schedule adds, such as transposes. Where one ONNX node makes several
  // contractions, their sizes tell them apart.
  double CostOf(const Subject& subject, const Report& report, const Outcome& outcome) const {
    double cost = 0;
    for (size_t k = 0; k < report.kernels.size(); ++k) {
      const KernelReport& kernel = report.kernels[k];
      const auto owns = [&](const Subject& other) { return other.macs == kernel.macs && other.Made(kernel); };
      if (subject.Made(kernel) &&
          (kernel.macs == 0 || owns(subject) || std::ranges::none_of(subjects_, owns)))
        cost += outcome.kernels[k].cost;
    }
    return cost;
  }

  void MeasureKernels() {
    for (Subject& subject : subjects_) subject.costs.assign(builds_.size(), kUnmeasured);
    for (int turn = 0; turn < Turns(); ++turn) {
      for (size_t build = 0; build < builds_.size(); ++build) {
        const std::optional<Outcome> outcome = Try(build, true);
        for (Subject& subject : subjects_) {
          double& cost = subject.costs[build];
          cost = outcome ? std::min(cost, CostOf(subject, builds_[build]->report(), *outcome)) : kUnmeasured;
        }
      }
    }
  }

  static void ChooseBest(Subject& subject, double least_gain) {
    for (size_t k = 1; k < subject.candidates.size(); ++k) {
      if (subject.costs[k] < std::min(subject.costs[subject.best], subject.costs[0] * (1 - least_gain)))
        subject.best = k;
    }
  }

  void MeasureWhole(Tuned& tuned) {
    const bool changed =
        std::ranges::any_of(subjects_, [](const Subject& subject) { return subject.best > 0; });
    if (changed) AddBuild("the best of each", [](const Subject& subject) { return subject.best; });
    tuned.untuned_cost = tuned.cost = kUnmeasured;
    for (int turn = 0; turn < Turns(); ++turn) {
      tuned.untuned_cost = std::min(tuned.untuned_cost, Try(0, false).value().cost);
      const std::optional<Outcome> outcome = changed ? Try(builds_.size() - 1, false) : std::nullopt;
      tuned.cost = outcome ? std::min(tuned.cost, outcome->cost) : kUnmeasured;
    }
    if (tuned.cost < tuned.untuned_cost) return;
    if (changed)
      notes_.emplace_back(
          "together, the fastest kernels did not make the model faster, so the file keeps the untuned "
          "schedules");
    for (Subject& subject : subjects_) subject.best = 0;
    tuned.cost = tuned.untuned_cost;
  }

  const Job& job_;
  const TuneOptions& options_;
  const Imported& imported_;
  Tolerances tolerances_;
  const Arguments& arguments_;
  std::vector<std::string> notes_;
  std::vector<Subject> subjects_;
  std::vector<std::unique_ptr<Harness>> builds_;  // Null where one was left out.
  std::vector<Tensor> expected_;
  CostUnit unit_ = CostUnit::kNanoseconds;
};

}  // namespace

Tuned Tune(const Job& job, const TuneOptions& options) {
  std::error_code not_kept;
  for (const auto& entry : std::filesystem::directory_iterator(job.tools.keep, not_kept)) {
    if (std::regex_match(entry.path().filename().string(), std::regex(R"(build\d+)")))
      CheckBuildFolder(entry);
  }
  const Workload workload = ReadWorkload(job);
  Tuned tuned = Tuner(job, options, workload).Run();
  std::vector<TuningEntry>& entries = tuned.tuning.entries;
  for (const TuningEntry& old :
       job.compile.tuning ? job.compile.tuning->entries : std::vector<TuningEntry>{}) {
    const auto replaces = [&](const TuningEntry& entry) {
      return entry.target == old.target && entry.kernel == old.kernel;
    };
    if (std::ranges::none_of(entries, replaces)) entries.push_back(old);
  }
  return tuned;
}

}  // namespace onnxcc
