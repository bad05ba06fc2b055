// Answers the questions of ops/assumptions.h by building the nodes that follow into a graph that is thrown
// away.
//
// An open bound is tried with a generous one. The first check that ties the size to other dimensions gives
// the real bound: a mask of max(lengths) positions that multiplies x[T] needs no more room than T.
//
// For an open rank both cases are tried side by side. If one is invalid, the other is assumed. If their ranks
// meet again, as after `x + Squeeze(y)`, the nodes up to there are built once for each case, under an If.
// Otherwise the case that holds at the largest sizes is assumed.
#include <algorithm>
#include <set>
#include <span>

#include "import/walker.h"
#include "ops/checks.h"
#include "ops/composite.h"
#include "ops/known.h"
#include "ops/size_samples.h"

namespace onnxcc {
namespace {

using Nodes = std::span<const SourceNode* const>;
using Names = std::set<std::string>;

constexpr int64_t kLeastTrialBound = 1 << 12;
constexpr int64_t kMostTrialBound = 1 << 21;
// Each nested case doubles the code.
constexpr int kMostNestedCases = 3;
// Past this many nodes built in vain, questions get the answers that need no trial.
constexpr int64_t kMostTriedNodes = 1 << 18;

// The case that holds at the largest sizes, unless the data decides.
std::optional<bool> UsualCase(const Expr& condition) {
  if (condition.Contains(Op::kLoad)) return std::nullopt;
  return Proven(AtEnd(condition, &Interval::max));
}

// The greatest `size` that `condition` allows with all other sizes at one `end`, if it sets a limit. Matching
// a dimension allows two stretches of values, of which the first broadcasts. Dividing one allows more, and is
// too loose to count.
std::optional<int64_t> LimitAt(const Expr& condition, const Expr& size, int64_t Interval::*end) {
  SizeSamples samples({size}, kMostTrialBound + 1);
  samples.Keep(AtEnd(condition, end, size));
  const Ints allowed = samples.ValuesOf(size);
  if (allowed.empty() || allowed.back() == size.range().max) return std::nullopt;
  int gaps = 0;
  for (size_t k = 1; k < allowed.size(); ++k) gaps += allowed[k] == allowed[k - 1] + 1 ? 0 : 1;
  return gaps <= 1 ? std::optional(allowed.back()) : std::nullopt;
}

std::optional<int64_t> LimitOf(const Expr& condition, const Expr& size) {
  const auto is_open = [&](const Expr& symbol) { return symbol != size && symbol.range() == size.range(); };
  if (!Uses(condition, size) || std::ranges::any_of(Collect(condition, Op::kSymbol), is_open))
    return std::nullopt;
  const std::optional<int64_t> limit = LimitAt(condition, size, &Interval::max);
  if (!limit) return std::nullopt;
  return std::max(*limit, LimitAt(condition, size, &Interval::min).value_or(0));
}

// Whether `usual` can stand for `rare`, whose case is `is_rare`, once an If has chosen between them. A value
// that is known when compiling cannot, since it may decide shapes.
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

// What a trial of both cases found.
struct Cases {
  std::optional<bool> only_valid;
  // If the ranks meet again: the nodes up to there, and those of their outputs that are used later.
  std::vector<const SourceNode*> independent;
  std::vector<const SourceNode*> dependent;
  Names merged;
};

}  // namespace

class Walker::Lookahead {
 public:
  explicit Lookahead(Walker& walker) : walker_(walker), assumptions_(walker.assumptions_) {}

  // Builds `nodes`. Of their outputs, `results` are used afterwards. Returns what their ranks assume.
  Expr VisitAll(Nodes nodes, const Names& results, Frame& frame, Blockers& blockers) {
    Expr assumed = Bool(true);
    while (!nodes.empty()) {
      try {
        VisitFirst(nodes, frame, blockers);
        nodes = nodes.subspan(1);
      } catch (const OpenRank& open) {
        nodes = nodes.subspan(SettleRank(open.condition, nodes, results, frame, blockers));
        const auto settled = assumptions_.cases.find(open.condition);
        if (settled != assumptions_.cases.end() && settled->second)
          assumed = assumed && (*settled->second ? open.condition : !open.condition);
      }
    }
    return assumed;
  }

 private:
  // While it lives, what is built is thrown away. It then restores the walker.
  class Trial {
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

  // Builds the first of `nodes`, unless it throws OpenRank.
  void VisitFirst(Nodes nodes, Frame& frame, Blockers& blockers) {
    while (true) {
      try {
        return walker_.Visit(*nodes[0], frame, blockers);
      } catch (const OpenBound& open) {
        const std::optional<int64_t> bound = TryBound(open.size, nodes, frame);
        assumptions_.bounds[open.size] = bound;
      }
    }
  }

  // The same, with the usual case of every open rank. Returns what stopped it.
  Blockers VisitUsually(Nodes nodes, Frame& frame) {
    for (Blockers blockers;;) {
      try {
        VisitFirst(nodes, frame, blockers);
        return blockers;
      } catch (const OpenRank& open) {
        assumptions_.cases[open.condition] = UsualCase(open.condition);
      }
    }
  }

  // Well above every dimension of the inputs.
  int64_t TrialBound() const {
    int64_t bound = kLeastTrialBound;
    for (const auto& [parameter, name] : walker_.offered_) {
      for (const int64_t dim : Capacities(parameter.shape())) bound = std::max(bound, 2 * dim);
    }
    return std::min(bound, kMostTrialBound);
  }

  std::optional<int64_t> TryBound(const Expr& size, Nodes nodes, Frame frame) {
    if (walker_.tried_ > kMostTriedNodes) return std::nullopt;
    const Trial trial(walker_);
    assumptions_.trial_bound = TrialBound();
    Expr symbol;
    size_t seen = 0;
    for (; !nodes.empty() && VisitUsually(nodes, frame).empty(); nodes = nodes.subspan(1)) {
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

  // Builds the first of `nodes` in `usual`, and shares its outputs with `rare`, unless it has an open rank.
  bool VisitOnce(Nodes nodes, Frame& usual, Frame& rare) {
    try {
      Blockers reported_later;
      VisitFirst(nodes, usual, reported_later);
    } catch (const OpenRank&) {
      return false;
    }
    for (const std::string& name : nodes[0]->outputs) {
      if (!name.empty()) rare.values[name] = usual.values.at(name);
    }
    return true;
  }

  Cases TryCases(const Expr& condition, bool usually, Nodes nodes, const Names& results, const Frame& frame) {
    if (walker_.tried_ > kMostTriedNodes) return {};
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
      if (std::ranges::none_of(nodes[k]->Uses(), differs) && VisitOnce(nodes.subspan(k), usual, rare)) {
        cases.independent.push_back(nodes[k]);
        continue;
      }
      assumptions_.cases[condition] = usually;
      const Blockers usual_blockers = VisitUsually(nodes.subspan(k), usual);
      assumptions_.cases[condition] = !usually;
      const Blockers rare_blockers = VisitUsually(nodes.subspan(k), rare);
      assumptions_.cases.erase(condition);
      if (IsInvalid(rare_blockers)) return {.only_valid = usually};
      if (IsInvalid(usual_blockers)) return {.only_valid = !usually};
      if (!usual_blockers.empty() || !rare_blockers.empty()) return {};

      cases.dependent.push_back(nodes[k]);
      cases.merged.insert(nodes[k]->outputs.begin(), nodes[k]->outputs.end());
      std::erase_if(cases.merged,
                    [&](const std::string& name) { return name.empty() || last_use[name] <= k; });
      const auto can_merge = [&](const std::string& name) {
        const std::optional<Datum>& a = usual.Find(name);
        const std::optional<Datum>& b = rare.Find(name);
        return a && b && CanMerge(*a, *b, usually ? !condition : condition);
      };
      if (std::ranges::all_of(cases.merged, can_merge)) return cases;
    }
    return {};
  }

  // The merged values of one case.
  Values BuildCase(const Expr& condition, bool holds, const Cases& cases, Frame frame) {
    const Assumptions outside = assumptions_;
    assumptions_.cases[condition] = holds;
    Blockers blockers;
    ++nested_cases_;
    VisitAll(cases.dependent, cases.merged, frame, blockers);
    --nested_cases_;
    assumptions_ = outside;
    if (!blockers.empty()) throw Blocked(std::move(blockers));
    Values merged;
    for (const std::string& name : cases.merged) merged.push_back(frame.Find(name).value().tensor);
    return merged;
  }

  Values BuildBothCases(const Expr& condition, bool usually, const Cases& cases, const Frame& frame) {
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

  // Deals with the open rank of the first of `nodes`. Returns how many of them that has built.
  size_t SettleRank(const Expr& condition, Nodes nodes, const Names& results, Frame& frame,
                    Blockers& blockers) {
    const SourceNode& node = *nodes[0];
    const bool usually = UsualCase(condition).value_or(true);
    const Cases cases = TryCases(condition, usually, nodes, results, frame);
    const std::string cause = condition.Contains(Op::kLoad) ? "its condition" : Cat("whether ", condition);
    if (cases.dependent.empty() || nested_cases_ == kMostNestedCases) {
      const std::optional<bool> assumed = cases.only_valid ? cases.only_valid : UsualCase(condition);
      assumptions_.cases[condition] = assumed;
      if (assumed) {
        walker_.notes_.push_back(Cat(Subject(node), ": the rank of its result depends on ", cause,
                                     "; a run in which that is ", *assumed ? "false" : "true",
                                     " returns an error"));
      }
      return 0;
    }

    Names shared;
    for (const SourceNode* other : cases.independent)
      shared.insert(other->outputs.begin(), other->outputs.end());
    VisitAll(cases.independent, shared, frame, blockers);
    Values merged;
    const OriginScope origin({{node.type, node.name}});
    // After a blocker, values may be missing.
    if (blockers.empty())
      Attempt(Subject(node), blockers, [&] { merged = BuildBothCases(condition, usually, cases, frame); });
    for (const SourceNode* inner : cases.dependent) {
      for (const std::string& name : inner->outputs) frame.values[name] = std::nullopt;
    }
    auto name = cases.merged.begin();
    for (const Value value : merged) frame.values[*name++] = value;
    walker_.notes_.push_back(Cat(Subject(node), ": the rank of its result depends on ", cause, ", so ",
                                 cases.dependent.size(), " nodes are compiled for both cases"));
    return cases.independent.size() + cases.dependent.size();
  }

  Walker& walker_;
  Assumptions& assumptions_;
  int nested_cases_ = 0;
};

void Walker::VisitAll(const SourceGraph& graph, Frame& frame, Blockers& blockers) {
  std::vector<const SourceNode*> nodes;
  for (const SourceNode& node : graph.nodes) nodes.push_back(&node);
  Names results;
  for (const Declaration& output : graph.outputs) results.insert(output.name);
  // What a subgraph assumes need not hold outside it.
  const Assumptions outside = assumptions_;
  const Expr assumed = Lookahead(*this).VisitAll(nodes, results, frame, blockers);
  assumptions_ = outside;
  if (frame.depth > 0 || !blockers.empty()) return;
  // A node checks its own assumption, but it is never run if only the shape of its result is read.
  for (const Declaration& output : graph.outputs) {
    if (const std::optional<Datum> result = frame.Find(output.name); result && result->defined())
      frame.values[output.name] = CheckedDatum(*result, assumed, RunError::kShape);
  }
}

}  // namespace onnxcc
