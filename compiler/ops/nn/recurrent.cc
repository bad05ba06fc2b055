// RNN, GRU and LSTM. What the inputs and biases add to the gates is one product over the whole sequence, so a
// step of the time loop is left with the product of the state and an elementwise cell:
//
//   from_input = X * W + bias
//   for each t:  from_state = h * R;  h = cell(from_input[t] + from_state)
#include "ops/nn/recurrent.h"

#include "ops/families.h"
#include "ops/nn/activation.h"
#include "ops/nn/layers.h"
#include "ops/operand.h"

namespace onnxcc {
namespace {

enum Input : uint8_t { kX, kW, kR, kBias, kLengths, kInitialStates, kPeepholes = 7 };

// The activations that take an alpha or a beta consume them in order.
class Coefficients {
 public:
  explicit Coefficients(Floats values) : values_(std::move(values)) {}
  double Next(double fallback) { return used_ < values_.size() ? values_[used_++] : fallback; }

 private:
  Floats values_;
  size_t used_ = 0;
};

// x[..., :] times `count` rows of weights[direction], from `first` on.
Value Project(Value x, Value weights, int64_t direction, const Expr& first, const Expr& count) {
  const int last = x.rank() - 1;
  return Sum(With(x.shape(), last, count), {x.dim(last)}, [&](const Indices& i, const Indices& r) {
    return x(With(i, last, r[0])) * weights(direction, first + i[last], r[0]);
  });
}

// What the three operators share: the sequence, its directions, and the loop over time.
class Recurrence {
 public:
  // From the states before step `time`, each [batch, hidden], to those after it. The first is the output.
  using Cell = std::function<Values(const Expr& time, const Values& states)>;

  Recurrence(const OnnxNode& node, const Expr& hidden, int gates, const Strings& default_activations)
      : node_(node),
        directions_(Directions(node)),
        batch_first_(node.Flag("layout")),
        x_(Operand(node, kX, 3, "the input")),
        hidden_(hidden),
        width_(hidden * gates) {
    if (node.version < 7)
      node.Flag("output_sequence");  // Says only whether the first output may be left out.
    if (node.HasAttribute("hidden_size")) {
      x_ = Require(x_, Eq(hidden, CountAttribute(node, "hidden_size")),
                   "hidden_size does not fit the weights");
    }
    if (batch_first_) x_ = Transpose(x_, {1, 0, 2});
    if (node.Has(kBias)) bias_ = ShapedOperand(node, kBias, {directions_, 2 * width_}, "the bias");
    if (node.Has(kLengths)) {
      lengths_ = IndicesBelow(RequireShape(node[kLengths], {batch()}, "sequence_lens"), steps() + 1);
    }
    ReadActivations(default_activations);
  }

  Value x() const { return x_; }
  Value InputWeights() const { return ShapedOperand(node_, kW, {directions_, width_, x_.dim(2)}, "W"); }
  Value StateWeights() const { return ShapedOperand(node_, kR, {directions_, width_, hidden_}, "R"); }
  Expr InputBias(int64_t direction, const Expr& row) const {
    return bias_.defined() ? bias_(direction, row) : Const(x_.dtype(), 0);
  }
  Expr StateBias(int64_t direction, const Expr& row) const { return InputBias(direction, width_ + row); }

  // `product`, [steps, batch, rows], plus the input's bias and the first `state_rows` of the state's.
  Value Biased(Value product, int64_t direction, const Expr& state_rows) const {
    if (!bias_.defined()) return product;
    return product + Compute({width_}, [&](const Indices& i) {
             return InputBias(direction, i[0]) + Select(i[0] < state_rows, StateBias(direction, i[0]), 0);
           });
  }

  // Applies activation number `which` of a direction. Gate() first applies the attribute `clip`.
  Expr Activate(int64_t direction, int which, const Expr& x) const {
    return activations_[activations_.size() / directions_ * direction + which](x);
  }
  Expr Gate(int64_t direction, int which, const Expr& x) const {
    return Activate(direction, which, clip_ ? Clamp(x, -*clip_, *clip_) : x);
  }

  Value NewState(const std::function<Expr(const Expr& b, const Expr& j)>& element) const {
    return Compute({batch(), hidden_}, [&](const Indices& i) { return element(i[0], i[1]); });
  }

  // The outputs of the node: the whole sequence, then each final state.
  Outputs Run(int state_count, const std::function<Cell(int64_t direction)>& cell_for) const {
    Value sequence = Full(InSequence(steps(), directions_, batch(), hidden_), Const(x_.dtype(), 0));
    std::vector<Values> finals(state_count);
    for (int64_t direction = 0; direction < directions_; ++direction) {
      Values states;
      for (int k = 0; k < state_count; ++k) states.push_back(InitialState(k, direction));
      const Cell cell = cell_for(direction);
      states = steps().AsInt() == 1 ? cell(0, states) : Sweep(cell, direction, states, sequence);
      for (int k = 0; k < state_count; ++k) finals[k].push_back(FinalState(states[k]));
    }
    Values outputs = {sequence};
    for (const Values& parts : finals) outputs.push_back(Concat(parts, batch_first_ ? 1 : 0));
    if (steps().AsInt() == 1) outputs[0] = Reshape(outputs[1], sequence.shape());
    return outputs;
  }

 private:
  Expr steps() const { return x_.dim(0); }
  Expr batch() const { return x_.dim(1); }

  // These order a shape or a position as the attribute `layout` asks.
  Exprs InState(const Expr& direction, const Expr& b, const Expr& j) const {
    return batch_first_ ? Exprs{b, direction, j} : Exprs{direction, b, j};
  }
  Exprs InSequence(const Expr& time, const Expr& direction, const Expr& b, const Expr& j) const {
    return Inserted(InState(direction, b, j), batch_first_ ? 1 : 0, time);
  }

  void ReadActivations(const Strings& defaults) {
    Strings names = node_.StringList("activations");
    if (names.empty()) {
      for (int64_t d = 0; d < directions_; ++d) names.insert(names.end(), defaults.begin(), defaults.end());
    }
    // RNN's default in the specification names two whatever the direction, and exporters copy it.
    if (defaults.size() == 1 && names.size() == 2) names.resize(directions_);
    if (names.size() != defaults.size() * directions_) {
      Invalid("expected ", defaults.size() * directions_, " activations, not ", names.size());
    }
    Coefficients alphas(node_.FloatList("activation_alpha"));
    Coefficients betas(node_.FloatList("activation_beta"));
    const auto next = [&](std::string_view which, double fallback) {
      return (which == "alpha" ? alphas : betas).Next(fallback);
    };
    for (const std::string& name : names) activations_.push_back(NamedActivation(name, next));
    if (node_.HasAttribute("clip")) clip_ = node_.Float("clip");
    if (clip_ && !(*clip_ > 0)) Invalid("clip must be positive");
  }

  Value InitialState(int k, int64_t direction) const {
    const Shape shape = InState(directions_, batch(), hidden_);
    return Pick(OperandOr(0, node_, kInitialStates + k, shape, "the initial state"), batch_first_ ? 1 : 0,
                direction);
  }

  // An empty sequence ends in zeros, as in ONNX Runtime.
  Value FinalState(Value state) const {
    return Reshape(WhileRunning(0, state, Value()), InState(1, batch(), hidden_));
  }

  // `running` for the sequences that reach step `time`, and `ended`, or zero, for the others.
  Value WhileRunning(const Expr& time, Value running, Value ended) const {
    if (!lengths_.defined()) return running;
    return NewState([&](const Expr& b, const Expr& j) {
      return Select(time < Cast(DType::kIndex, lengths_(b)), running(b, j),
                    ended.defined() ? ended(b, j) : 0);
    });
  }

  // Returns the final states, and writes the output of each step into `sequence`.
  Values Sweep(const Cell& cell, int64_t direction, Values states, Value& sequence) const {
    const bool backwards = direction == 1 || node_.String("direction", "") == "reverse";
    const size_t count = states.size();
    if (node_.Wants(0)) states.push_back(sequence);
    states = Loop(steps(), states, [&](const Expr& step, const Values& carried) {
      const Expr time = backwards ? steps() - 1 - step : step;
      Values next = cell(time, carried);
      if (node_.Wants(0)) {
        const Value output = WhileRunning(time, next[0], Value());
        next.push_back(Update(carried.back(), output.shape(), [&](const Indices& i) {
          return Write{InSequence(time, direction, i[0], i[1]), output(i)};
        }));
      }
      for (size_t k = 0; k < count; ++k) next[k] = WhileRunning(time, next[k], carried[k]);
      return next;
    });
    if (node_.Wants(0)) sequence = states.back();
    return states;
  }

  const OnnxNode& node_;
  int64_t directions_;
  bool batch_first_;
  Value x_;
  Expr hidden_;
  Expr width_;  // The number of rows in the weights of all gates together.
  Value bias_;
  Value lengths_;
  std::vector<ElementFunction> activations_;
  std::optional<double> clip_;
};

Expr HiddenSize(const OnnxNode& node) { return Operand(node, kR, 3, "R").dim(2); }

Outputs Rnn(const OnnxNode& node) {
  const Expr hidden = HiddenSize(node);
  const Recurrence net(node, hidden, 1, {"Tanh"});
  const Value w = net.InputWeights();
  const Value r = net.StateWeights();
  return net.Run(1, [&](int64_t d) {
    const Value from_input = net.Biased(Project(net.x(), w, d, 0, hidden), d, hidden);
    return [&, d, from_input](const Expr& t, const Values& states) -> Values {
      const Value from_state = Project(states[0], r, d, 0, hidden);
      return {net.NewState([&](const Expr& b, const Expr& j) {
        return net.Gate(d, 0, from_state(b, j) + from_input(t, b, j));
      })};
    };
  });
}

Outputs Gru(const OnnxNode& node) {
  enum Gate : uint8_t { kUpdate, kReset, kCandidate };
  const Expr hidden = HiddenSize(node);
  const Recurrence net(node, hidden, 3, {"Sigmoid", "Tanh"});
  const Value w = net.InputWeights();
  const Value r = net.StateWeights();
  const bool product_first = node.Flag("linear_before_reset");
  const auto row = [&](int gate, const Expr& j) { return hidden * gate + j; };
  return net.Run(1, [&](int64_t d) {
    const Value from_input =
        net.Biased(Project(net.x(), w, d, 0, 3 * hidden), d, hidden * (product_first ? 2 : 3));
    return [&, d, from_input](const Expr& t, const Values& states) -> Values {
      const Value h = states[0];
      const Value from_state = Project(h, r, d, 0, hidden * (product_first ? 3 : 2));
      const auto gate = [&](Gate which, const Expr& b, const Expr& j) {
        return net.Gate(d, 0, from_state(b, row(which, j)) + from_input(t, b, row(which, j)));
      };
      Value kept = net.NewState([&](const Expr& b, const Expr& j) {
        const Expr at = row(kCandidate, j);
        return gate(kReset, b, j) * (product_first ? from_state(b, at) + net.StateBias(d, at) : h(b, j));
      });
      if (!product_first) kept = Project(kept, r, d, row(kCandidate, 0), hidden);
      return {net.NewState([&](const Expr& b, const Expr& j) {
        const Expr candidate = net.Gate(d, 1, kept(b, j) + from_input(t, b, row(kCandidate, j)));
        const Expr update = gate(kUpdate, b, j);
        return (1 - update) * candidate + update * h(b, j);
      })};
    };
  });
}

Outputs FloatLstm(const OnnxNode& node) {
  const Expr hidden = HiddenSize(node);
  const auto product_by = [&](Input weights, std::string_view name) {
    return [&, weights, name](Value x, int64_t direction) {
      const Value matrix = ShapedOperand(node, weights, {Directions(node), 4 * hidden, x.dim(-1)}, name);
      return Project(x, matrix, direction, 0, 4 * hidden);
    };
  };
  return Lstm(node, hidden, product_by(kW, "W"), product_by(kR, "R"));
}

}  // namespace

int64_t Directions(const OnnxNode& node) {
  return node.Choice("direction", {"forward", "reverse", "bidirectional"}) == "bidirectional" ? 2 : 1;
}

Outputs Lstm(const OnnxNode& node, const Expr& hidden, const GateProduct& input_product,
             const GateProduct& state_product) {
  enum Gate : uint8_t { kInput, kOutput, kForget, kCandidate };
  const Recurrence net(node, hidden, 4, {"Sigmoid", "Tanh", "Tanh"});
  const bool coupled = node.Flag("input_forget");
  const Value peepholes =
      node.Has(kPeepholes) ? ShapedOperand(node, kPeepholes, {Directions(node), 3 * hidden}, "P") : Value();
  return net.Run(2, [&](int64_t d) {
    const Value from_input = net.Biased(input_product(net.x(), d), d, 4 * hidden);
    return [&, d, from_input](const Expr& t, const Values& states) -> Values {
      const Value from_state = state_product(states[0], d);
      const auto gate = [&](Gate which, Value cell, const Expr& b, const Expr& j) {
        const Expr row = hidden * static_cast<int>(which) + j;
        const Expr sum = from_state(b, row) + from_input(t, b, row);
        if (which == kCandidate) return net.Gate(d, 1, sum);
        return net.Gate(d, 0, peepholes.defined() ? sum + peepholes(d, row) * cell(b, j) : sum);
      };
      const Value before = states[1];
      const Value cell = net.NewState([&](const Expr& b, const Expr& j) {
        const Expr input = gate(kInput, before, b, j);
        const Expr forget = coupled ? 1 - input : gate(kForget, before, b, j);
        return forget * before(b, j) + input * gate(kCandidate, before, b, j);
      });
      const Value output = net.NewState([&](const Expr& b, const Expr& j) {
        return gate(kOutput, cell, b, j) * net.Activate(d, 2, cell(b, j));
      });
      return {output, cell};
    };
  });
}

Operators RecurrentOperators() {
  return {
      {"GRU", 1, Gru, Operator::kWidened},
      {"LSTM", 1, FloatLstm, Operator::kWidened},
      {"RNN", 1, Rnn, Operator::kWidened},
  };
}

}  // namespace onnxcc
