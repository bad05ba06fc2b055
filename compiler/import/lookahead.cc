#include "import/lookahead.h"

#include <algorithm>

#include "ir/builder.h"
#include "ops/checks.h"
#include "ops/composite.h"
#include "ops/known.h"
#include "ops/size_samples.h"

namespace onnxcc {
namespace {

constexpr int64_t kMinTrialBound = 1 << 12;
constexpr int64_t kMaxTrialBound = 1 << 21;
// Each nested case doubles the code.
constexpr int kMaxNestedCases = 3;
// Past this many nodes built in vain, questions get the answers that need no trial.
constexpr int64_t kMaxTriedNodes = 1 << 18;

// The value of `condition` at the largest sizes. It has none if it depends on the data.
std::optional<bool> UsualCase(const Expr& condition) {
  if (condition.Contains(Op::kLoad)) return std::nullopt;
  return Proven(AtEnd(condition, &Interval::max));
}

// The greatest `size` that `condition` allows with all other sizes at one `end` of their ranges, if it sets a
// limit. A check that the size broadcasts to n allows two runs of values, 1 and n. A check that allows more
// runs, such as that the size divides n, is too loose to count as a bound.
std::optional<int64_t> LimitAt(const Expr& condition, const Expr& size, int64_t Interval::*end) {
  SizeSamples samples({size}, kMaxTrialBound + 1);
  samples.Keep(AtEnd(condition, end, size));
  const Ints allowed = samples.ValuesOf(size);
  if (allowed.empty() || allowed.back() == size.range().max) return std::nullopt;
  int gaps = 0;
  for (size_t k = 1; k < allowed.size(); ++k) gaps += allowed[k] == allowed[k - 1] + 1 ? 0 : 1;
  return gaps <= 1 ? std::optional(allowed.back()) : std::nullopt;
}

// The bound that `condition` puts on `size`. It puts none if it involves another size with the trial bound.
std::optional<int64_t> LimitOf(const Expr& condition, const Expr& size) {
  const auto is_open = [&](const Expr& symbol) { return symbol != size && symbol.range() == size.range(); };
  if (!Uses(condition, size) || std::ranges::any_of(Collect(condition, Op::kSymbol), is_open))
    return std::nullopt;
  const std::optional<int64_t> limit = LimitAt(condition, size, &Interval::max);
  if (!limit) return std::nullopt;
  return std::max(*limit, LimitAt(condition, size, &Interval::min).value_or(0));
}

// Whether one result of an If, with the type of `usual`, can also hold `rare` wherever `is_rare` holds. A
// value that is known when compiling must not go through an If, since it may decide shapes.
bool CanMerge(const Datum& usual, const Datum& rare, const Expr& is_rare) {
  const Value a = usual.tensor;
  const Value b = rare.tensor;
  if (!a.defined() || !b.defined() || a.dtype() != b.dtype() || a.rank() != b.rank()) return false;
  if (TryKnownElements(a)) return false;
  if (a.shape() == b.shape()) return true;
  SizeSamples samples(Joined(Joined(a.shape(), b.shape()), Collect(is_rare, Op::kSymbol)));
  samples.Keep(is_rare);
  return samples.IsTelling() && std::ranges::equal(a.shape(), b.shape(), [&](const Expr& x, const Expr& y) {
           return samples.ValuesOf(x) == samples.ValuesOf(y);
         });
}

bool IsInvalid(const Blockers& blockers) {
  return std::ranges::count(blockers, Fault::kInvalid, &Blocker::fault) > 0;
}

}  // namespace

// What a trial of both cases of an open rank found.
struct Lookahead::Cases {
  std::optional<bool> only_valid;  // The value of the condition, if the other value makes the model invalid.
  // If the ranks meet again, the nodes up to that point are split by whether they depend on the case.
  std::vector<const SourceNode*> independent;
  std::vector<const SourceNode*> dependent;
  NameSet merged;  // The outputs of `dependent` that are used later.
};

// What is built while a Trial lives is thrown away. Its destructor restores the walker.
class Lookahead::Trial {
 public:
  explicit Trial(Walker& walker)
      : walker_(walker),
        assumptions_(walker.assumptions_),
        notes_(walker.notes_),
        visited_(walker.visited_) {}
  Trial(const Trial&) = delete;
  Trial& operator=(const Trial&) = delete;
  ~Trial() {
    walker_.assumptions_ = std::move(assumptions_);
    walker_.notes_ = std::move(notes_);
    walker_.tried_ += std::exchange(walker_.visited_, visited_) - visited_;
  }

  const Graph& built() const { return builder_.everything(); }

 private:
  Walker& walker_;
  Assumptions assumptions_;
  Strings notes_;
  int64_t visited_;
  GraphBuilder builder_;
};

// Builds the first of `nodes`, assuming the usual case of every open rank. Returns its blockers.
Blockers Lookahead::VisitUsualCase(SourceNodes nodes, Frame& frame) {
  for (Blockers blockers;;) {
    try {
      walker_.VisitFirst(nodes, frame, blockers);
      return blockers;
    } catch (const OpenRank& open) {
      assumptions_.cases[open.condition] = UsualCase(open.condition);
    }
  }
}

// A bound that is well above every dimension of the inputs.
int64_t Lookahead::TrialBound() const {
  int64_t bound = kMinTrialBound;
  for (const auto& [parameter, name] : walker_.inputs_) {
    for (const int64_t dim : Capacities(parameter.shape())) bound = std::max(bound, 2 * dim);
  }
  return std::min(bound, kMaxTrialBound);
}

std::optional<int64_t> Lookahead::FindBound(const Expr& size, SourceNodes nodes, Frame frame) {
  if (walker_.tried_ > kMaxTriedNodes) return std::nullopt;
  const Trial trial(walker_);
  assumptions_.trial_bound = TrialBound();
  Expr symbol;
  size_t seen = 0;
  for (; !nodes.empty() && VisitUsualCase(nodes, frame).empty(); nodes = nodes.subspan(1)) {
    for (; seen < trial.built().nodes.size(); ++seen) {
      const Node& node = *trial.built().nodes[seen];
      const auto* defined = node.As<SizeOp>();
      if (!symbol.defined() && defined && DefinitionOf(defined->symbol) == Cast(DType::kI64, size))
        symbol = defined->symbol;
      for (const Expr& condition : symbol.defined() ? CheckedConditions(node) : Exprs()) {
        if (const std::optional<int64_t> limit = LimitOf(condition, symbol)) return limit;
      }
    }
  }
  return std::nullopt;
}

// Builds the first of `nodes` once, and records its outputs in both frames. Fails if it has an open rank
// itself.
bool Lookahead::VisitForBothCases(SourceNodes nodes, Frame& usual, Frame& rare) {
  try {
    Blockers reported_later;
    walker_.VisitFirst(nodes, usual, reported_later);
  } catch (const OpenRank&) {
    return false;
  }
  for (const std::string& name : nodes[0]->outputs) {
    if (!name.empty()) rare.values[name] = usual.values.at(name);
  }
  return true;
}

// Builds `nodes` for both cases in step, until every value that differs between them and is still used could
// be the result of an If. `usually` is the value of `condition` in the usual case.
Lookahead::Cases Lookahead::TryCases(const Expr& condition, bool usually, SourceNodes nodes,
                                     const NameSet& results, const Frame& frame) {
  if (walker_.tried_ > kMaxTriedNodes) return {};
  const Trial trial(walker_);
  std::map<std::string, size_t> last_use;
  for (size_t k = 0; k < nodes.size(); ++k) {
    for (const std::string& name : nodes[k]->Uses()) last_use[name] = k;
  }
  for (const std::string& name : results) last_use[name] = nodes.size();

  Frame usual = frame;
  Frame rare = frame;
  Cases cases;
  for (size_t k = 0; k < nodes.size(); ++k) {
    const auto differs = [&](const std::string& name) { return cases.merged.contains(name); };
    if (std::ranges::none_of(nodes[k]->Uses(), differs) && VisitForBothCases(nodes.subspan(k), usual, rare)) {
      cases.independent.push_back(nodes[k]);
      continue;
    }
    assumptions_.cases[condition] = usually;
    const Blockers usual_blockers = VisitUsualCase(nodes.subspan(k), usual);
    assumptions_.cases[condition] = !usually;
    const Blockers rare_blockers = VisitUsualCase(nodes.subspan(k), rare);
    assumptions_.cases.erase(condition);
    if (IsInvalid(rare_blockers)) return {.only_valid = usually};
    if (IsInvalid(usual_blockers)) return {.only_valid = !usually};
    if (!usual_blockers.empty() || !rare_blockers.empty()) return {};

    cases.dependent.push_back(nodes[k]);
    cases.merged.insert(nodes[k]->outputs.begin(), nodes[k]->outputs.end());
    std::erase_if(cases.merged, [&](const std::string& name) { return name.empty() || last_use[name] <= k; });
    const auto can_merge = [&](const std::string& name) {
      const std::optional<Datum>& a = usual.Find(name);
      const std::optional<Datum>& b = rare.Find(name);
      return a && b && CanMerge(*a, *b, usually ? !condition : condition);
    };
    if (std::ranges::all_of(cases.merged, can_merge)) return cases;
  }
  return {};
}

// Builds the dependent nodes for one value of the condition, and returns the merged values.
Values Lookahead::BuildCase(const Expr& condition, bool holds, const Cases& cases, Frame frame) {
  const Assumptions outside = assumptions_;
  assumptions_.cases[condition] = holds;
  Blockers blockers;
  ++frame.nested_cases;
  walker_.VisitAll(cases.dependent, cases.merged, frame, blockers);
  assumptions_ = outside;
  if (!blockers.empty()) throw Blocked(std::move(blockers));
  Values merged;
  for (const std::string& name : cases.merged) merged.push_back(frame.Find(name).value().tensor);
  return merged;
}

Values Lookahead::BuildBothCases(const Expr& condition, bool usually, const Cases& cases,
                                 const Frame& frame) {
  std::vector<TensorType> types;
  const auto usual = [&] {
    Values merged = BuildCase(condition, usually, cases, frame);
    types = TypesOf(merged);
    return merged;
  };
  const auto rare = [&] {
    Values merged = BuildCase(condition, !usually, cases, frame);
    for (size_t k = 0; k < merged.size(); ++k)
      merged[k] = Reshape(RequireShape(merged[k], types[k].shape, "a result"), types[k].shape);
    return merged;
  };
  return If(ScalarOf(usually ? condition : !condition), usual, rare);
}

size_t Lookahead::SettleRank(const Expr& condition, SourceNodes nodes, const NameSet& results, Frame& frame,
                             Blockers& blockers) {
  const SourceNode& node = *nodes[0];
  const bool usually = UsualCase(condition).value_or(true);
  const Cases cases = TryCases(condition, usually, nodes, results, frame);
  const std::string cause = condition.Contains(Op::kLoad) ? "its condition" : Cat("whether ", condition);
  if (cases.dependent.empty() || frame.nested_cases == kMaxNestedCases) {
    const std::optional<bool> assumed = cases.only_valid ? cases.only_valid : UsualCase(condition);
    assumptions_.cases[condition] = assumed;
    if (assumed) {
      walker_.notes_.push_back(Cat(node.Subject(), ": the rank of its result depends on ", cause,
                                   "; a run in which that is ", *assumed ? "false" : "true",
                                   " returns an error"));
    }
    return 0;
  }

  NameSet shared;
  for (const SourceNode* other : cases.independent)
    shared.insert(other->outputs.begin(), other->outputs.end());
  walker_.VisitAll(cases.independent, shared, frame, blockers);
  Values merged;
  const OriginScope origin({{node.type, node.name}});
  // After a blocker, values may be missing.
  if (blockers.empty())
    Attempt(node.Subject(), blockers, [&] { merged = BuildBothCases(condition, usually, cases, frame); });
  for (const SourceNode* inner : cases.dependent) {
    for (const std::string& name : inner->outputs) frame.values[name] = std::nullopt;
  }
  auto name = cases.merged.begin();
  for (const Value value : merged) frame.values[*name++] = value;
  walker_.notes_.push_back(Cat(node.Subject(), ": the rank of its result depends on ", cause, ", so ",
                               cases.dependent.size(), " nodes are compiled for both cases"));
  return cases.independent.size() + cases.dependent.size();
}

}  // namespace onnxcc
