// The operators of ai.onnx.preview.training: the optimisers and Gradient.
#include "ops/checks.h"
#include "ops/families.h"
#include "ops/training/gradient.h"

namespace onnxcc {
namespace {

// What an optimiser sees of one element.
struct Step {
  Expr rate;
  Expr count;  // The number of steps before this one.
  Expr x;
  Expr gradient;  // It includes the gradient of the regulariser.
  Exprs history;
};

// The inputs are the rate, the count, the tensors, their gradients, and then each kind of history. `rule`
// returns the new element and its new history, and the outputs are grouped likewise.
Outputs Optimise(const OnnxNode& node, size_t histories, const std::function<Exprs(const Step&)>& rule) {
  const Expr rate = OnlyElement(node[0], "the rate");
  const Expr count = OnlyElement(node[1], "the count");
  const size_t tensors = (node.inputs.size() - 2) / (2 + histories);
  if (tensors == 0 || node.inputs.size() != 2 + tensors * (2 + histories)) {
    Invalid("each tensor needs a gradient and ", histories, " more inputs");
  }
  const double decay = node.Float("norm_coefficient", 0);
  Values outputs(tensors * (1 + histories));
  for (size_t t = 0; t < tensors; ++t) {
    Values operands;
    for (size_t k = 2 + t; k < node.inputs.size(); k += tensors) {
      operands.push_back(ExpectFloat(node[k]));
      ExpectSameType(operands.front(), operands.back());
    }
    const DType type = operands[0].dtype();
    for (size_t k = 0; k <= histories; ++k) {
      outputs[k * tensors + t] = Map(operands, [&](const Exprs& e) {
        return rule({Cast(type, rate), Cast(type, count), e[0], decay * e[0] + e[1], Part(e, 2)})[k];
      });
    }
  }
  return outputs;
}

Outputs Adagrad(const OnnxNode& node) {
  return Optimise(node, 1, [&](const Step& s) {
    const Expr squares = s.history[0] + s.gradient * s.gradient;
    const Expr rate = s.rate / (1 + s.count * node.Float("decay_factor", 0));
    return Exprs{s.x - rate * s.gradient / (Sqrt(squares) + node.Float("epsilon", 1e-6)), squares};
  });
}

Outputs Adam(const OnnxNode& node) {
  const double alpha = node.Float("alpha", 0.9);
  const double beta = node.Float("beta", 0.999);
  return Optimise(node, 2, [&](const Step& s) {
    const Expr mean = alpha * s.history[0] + (1 - alpha) * s.gradient;
    const Expr squares = beta * s.history[1] + (1 - beta) * s.gradient * s.gradient;
    const Expr unbiased = s.rate * Sqrt(1 - Pow(beta, s.count)) / (1 - Pow(alpha, s.count));
    const Expr x =
        s.x - Select(s.count > 0, unbiased, s.rate) * mean / (Sqrt(squares) + node.Float("epsilon", 1e-6));
    return Exprs{(1 - node.Float("norm_coefficient_post", 0)) * x, mean, squares};
  });
}

Outputs Momentum(const OnnxNode& node) {
  const double alpha = node.Float("alpha");
  const bool nesterov = node.Choice("mode", {"standard", "nesterov"}) == "nesterov";
  return Optimise(node, 1, [&](const Step& s) {
    const Expr velocity =
        alpha * s.history[0] + Select(s.count > 0, node.Float("beta") * s.gradient, s.gradient);
    return Exprs{s.x - s.rate * (nesterov ? s.gradient + alpha * velocity : velocity), velocity};
  });
}

// The importer has appended the tensors that the attributes name to the inputs. The inputs before them are
// the values to take in their place.
Outputs Gradient(const OnnxNode& node) {
  const size_t varied = node.StringList("xs").size();
  const size_t count = varied + node.StringList("zs").size();
  const std::string name = node.String("y");
  if (node.inputs.size() != 2 * count + 1) Invalid("it needs an input for each name in xs and zs");
  const Value y = node[2 * count];
  if (Product(y.shape()) != 1) Unsupported("'", name, "' must be a scalar, not ", ShapeText(y.shape()));
  Values named;
  Values given;
  for (size_t k = 0; k < count; ++k) {
    named.push_back(node[count + k]);
    ExpectSameType(named[k], node[k]);
    given.push_back(node[k]);
    if (given[k].shape() != named[k].shape())
      Unsupported("input ", k, " has another shape than what it replaces");
    if (!IsVariable(named[k]) && (k < varied || given[k] != named[k])) {
      Unsupported("xs and zs must name tensors of the graph that holds this node");
    }
  }
  const Values variables(named.begin(), named.begin() + static_cast<ptrdiff_t>(varied));
  return Recomputed(Gradients(y, variables), named, given);
}

}  // namespace

Operators TrainingOperators() {
  return {
      {"ai.onnx.preview.training.Adagrad", 1, Adagrad},
      {"ai.onnx.preview.training.Adam", 1, Adam},
      {"ai.onnx.preview.training.Gradient", 1, Gradient},
      {"ai.onnx.preview.training.Momentum", 1, Momentum},
  };
}

}  // namespace onnxcc
