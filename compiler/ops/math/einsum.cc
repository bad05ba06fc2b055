// Einsum. One sum over all the factors at once could take far too many steps, so they are contracted two at a
// time, the cheapest pair first. Each contraction keeps only the labels that something still needs:
//
//   ij,jk,k->i   =>   jk,k->j   and then   ij,j->i
#include <absl/strings/str_split.h>

#include <algorithm>
#include <cctype>
#include <map>

#include "ops/checks.h"
#include "ops/families.h"

namespace onnxcc {
namespace {

// A letter is its own label. The axes of an ellipsis are labelled -1, -2, ... from its end.
using Labels = Ints;

struct Factor {
  Value tensor;
  Labels labels;
};
using Factors = std::vector<Factor>;

bool Has(const Labels& labels, int64_t label) { return std::ranges::find(labels, label) != labels.end(); }

int64_t LetterCount(std::string_view term) { return std::ssize(term) - std::ranges::count(term, '.'); }

Labels ParseTerm(std::string_view term, int64_t ellipsis_rank) {
  Labels labels;
  const size_t ellipsis = term.find("...");
  for (size_t k = 0; k < term.size(); ++k) {
    if (k == ellipsis) {
      for (int64_t label = -ellipsis_rank; label < 0; ++label) labels.push_back(label);
      k += 2;
    } else if (std::isalpha(static_cast<unsigned char>(term[k])) != 0) {
      labels.push_back(term[k]);
    } else {
      Invalid("cannot read the term '", term, "' of the equation");
    }
  }
  return labels;
}

class Einsum {
 public:
  Einsum(std::string equation, const Values& inputs) {
    std::erase(equation, ' ');
    const Strings sides = absl::StrSplit(equation, "->");
    const Strings terms = absl::StrSplit(sides.empty() ? std::string() : sides[0], ',');
    if (sides.size() > 2 || terms.size() != inputs.size()) Invalid("the equation does not fit the inputs");
    for (size_t k = 0; k < inputs.size(); ++k) {
      ExpectSameType(ExpectNumber(inputs[k]), inputs[0]);
      AddFactor(inputs[k], terms[k]);
    }
    for (Factor& factor : factors_) DropStretchedAxes(factor);
    output_ = sides.size() == 2 ? ExplicitOutput(sides[1]) : ImplicitOutput();
  }

  Value Run() {
    // Each factor in turn is summed over the labels that only it has.
    for (size_t k = 0; k < factors_.size(); ++k) Merge({0});
    while (factors_.size() > 2) Merge(CheapestPair());
    return Contract(factors_, output_);
  }

 private:
  void AddFactor(Value x, std::string_view term) {
    const Labels labels = ParseTerm(term, x.rank() - LetterCount(term));
    if (labels.size() != x.rank()) Invalid("the term '", term, "' does not fit ", ShapeText(x.shape()));
    for (int k = 0; k < x.rank(); ++k) {
      ++uses_[labels[k]];
      Expr& extent = extents_[labels[k]];
      extent = extent.defined() ? BroadcastShapes({{extent}, {x.dim(k)}})[0] : x.dim(k);
    }
    factors_.push_back({x, labels});
  }

  // Afterwards every axis has the extent of its label.
  void DropStretchedAxes(Factor& factor) const {
    for (int k = factor.tensor.rank() - 1; k >= 0; --k) {
      if (factor.tensor.dim(k).AsInt() != 1 || extents_.at(factor.labels[k]).AsInt() == 1) continue;
      factor.tensor = Squeeze(factor.tensor, {k});
      factor.labels.erase(factor.labels.begin() + k);
    }
    factor.tensor = BroadcastTo(factor.tensor, ShapeOf(factor.labels));
  }

  Labels ExplicitOutput(std::string_view term) const {
    Labels labels = ParseTerm(term, extents_.empty() ? 0 : -extents_.begin()->first);
    for (const int64_t label : labels) {
      if (!extents_.contains(label) || std::ranges::count(labels, label) > 1) {
        Invalid("the output '", term, "' repeats a letter, or has one that no input has");
      }
    }
    return labels;
  }

  Labels ImplicitOutput() const {
    Labels labels;
    for (const auto& [label, uses] : uses_) {
      if (label < 0 || uses == 1) labels.push_back(label);
    }
    return labels;
  }

  Shape ShapeOf(const Labels& labels) const {
    Shape shape;
    for (const int64_t label : labels) shape.push_back(extents_.at(label));
    return shape;
  }

  // `labels`, followed by the other labels of `factors`.
  static Labels Extended(Labels labels, const Factors& factors) {
    for (const Factor& factor : factors) {
      for (const int64_t label : factor.labels) {
        if (!Has(labels, label)) labels.push_back(label);
      }
    }
    return labels;
  }

  Value Contract(const Factors& factors, const Labels& kept) const {
    if (factors.size() == 1 && factors[0].labels == kept) return factors[0].tensor;
    const Labels all = Extended(kept, factors);
    const auto product = [&](const Indices& at) {
      Expr result;
      for (const Factor& factor : factors) {
        Indices indices;
        for (const int64_t label : factor.labels)
          indices.push_back(at[std::ranges::find(all, label) - all.begin()]);
        result = result.defined() ? result * factor.tensor(indices) : factor.tensor(indices);
      }
      return result;
    };
    if (all == kept) return Compute(ShapeOf(kept), product);
    return Sum(ShapeOf(kept), Part(ShapeOf(all), std::ssize(kept)),
               [&](const Indices& i, const Indices& r) { return product(Joined(i, r)); });
  }

  // Replaces the factors at `positions`, which descend, by their product at the end of the list.
  void Merge(const Ints& positions) {
    Factors taken;
    for (const int64_t position : positions) {
      taken.insert(taken.begin(), factors_[position]);
      factors_.erase(factors_.begin() + position);
    }
    const Labels needed = Extended(output_, factors_);
    Labels kept = Extended({}, taken);
    std::erase_if(kept, [&](int64_t label) { return !Has(needed, label); });
    factors_.push_back({Contract(taken, kept), kept});
  }

  Ints CheapestPair() const {
    Ints best;
    double least = 0;
    for (int64_t a = 0; a < std::ssize(factors_); ++a) {
      for (int64_t b = 0; b < a; ++b) {
        double cost = 1;
        for (const int64_t extent : Capacities(ShapeOf(Extended({}, {factors_[a], factors_[b]})))) {
          cost *= static_cast<double>(extent);
        }
        if (best.empty() || cost < least) std::tie(best, least) = std::pair(Ints{a, b}, cost);
      }
    }
    return best;
  }

  Factors factors_;
  std::map<int64_t, Expr> extents_;
  std::map<int64_t, int> uses_;
  Labels output_;
};

Outputs EinsumOperator(const OnnxNode& node) { return Einsum(node.String("equation"), node.All()).Run(); }

}  // namespace

Operators EinsumOperators() { return {{"Einsum", 12, EinsumOperator, Operator::kWidened}}; }

}  // namespace onnxcc
