// TFLite's LSTM and SVDF. Their states are inputs, whose new values follow the outputs.
#include <cmath>

#include "ops/families.h"
#include "ops/nn/layers.h"
#include "ops/operand.h"
#include "ops/tflite/builtin.h"

namespace onnxcc::tflite {
namespace {

// x[..., :] times each row of `weights`.
Value Project(const Builtin& op, Value x, Value weights) {
  return op.Onnx("Gemm", {x, weights}, {{"transB", int64_t{1}}});
}

// A tensor as it is stored. A loop that captures one, and dequantises it inside, can compute in integers.
struct Coded {
  Value stored;
  Annotation format;

  Value Real() const { return Dequantized(stored, format); }
};

// As in ONNX's LSTM, what the input adds to the gates is one product over the whole sequence. An integer LSTM
// rounds and saturates to 16 bits between its steps, and this formula does so in the same places.
class LstmLayer {
 public:
  explicit LstmLayer(const Builtin& op)
      : op_(op),
        is_integer_(op.Input(0).IsQuantized()),
        first_gate_(op.node.Has(kInputWeights) ? kInputGate : kForgetGate),
        normalizes_(op.node.Has(kNorms + kForgetGate)),
        cells_(CellCount(op)) {
    if (op.node.Int("kernel_type", 0) != 0)
      Unsupported("the basic kernel of the first converter is not supported");
    op.node.Has(kNorms + kOutputGate);  // This is its last input. Asking for it accepts all those before it.
  }

  // `x` is [steps, batch, inputs], or [batch, steps, inputs] if `time_axis` is 1.
  Outputs Run(Value x, int time_axis) const {
    const Expr batch = x.dim(1 - time_axis);
    const Coded recurrent_weights = Weights(kRecurrentWeights);
    const Values initial = {Reshape(op_[kOutputState], {batch, recurrent_weights.stored.dim(1)}),
                            Reshape(op_[kCellState], {batch, cells_})};
    Value sums = Project(op_, Factor(x, kInputWeights), Weights(kInputWeights).Real());
    if (!normalizes_) sums = sums + Biases().Real();
    const Annotation format = normalizes_ ? Annotation() : FixedPoint(kSumFraction);
    const Value from_input = Quantized(sums, format);
    const auto step = [&](const Expr& time, const Values& states) {
      return Step(Dequantized(Pick(from_input, time_axis, time), format), recurrent_weights.Real(), states[0],
                  states[1]);
    };
    const Shape shape = With(x.shape(), 2, initial[0].dim(1));
    Values last;
    if (x.dim(time_axis).AsInt() == 1) {
      last = step(0, initial);
      last.push_back(Reshape(last[0], shape));
    } else {
      const Value blank = Full(shape, ConstBits(initial[0].dtype(), 0));
      last = Loop(x.dim(time_axis), {initial[0], initial[1], blank},
                  [&](const Expr& time, const Values& carried) {
                    Values next = step(time, carried);
                    const Value output = next[0];
                    next.push_back(Update(carried[2], output.shape(), [&](const Indices& i) {
                      return Write{Inserted(i, time_axis, time), output(i)};
                    }));
                    return next;
                  });
    }
    return {last[2], Reshape(last[0], op_[kOutputState].shape()), Reshape(last[1], op_[kCellState].shape())};
  }

 private:
  // The first of the inputs that each gate has.
  static constexpr size_t kInputWeights = 1, kRecurrentWeights = 5, kPeepholes = 9, kBiases = 12, kNorms = 20;
  static constexpr size_t kProjection = 16, kProjectionBias = 17, kOutputState = 18, kCellState = 19;
  static constexpr size_t kInputGate = 0, kForgetGate = 1, kCandidate = 2, kOutputGate = 3;

  // The fraction bits of the sums that go into a gate, and of what comes out.
  static constexpr int kSumFraction = 12, kGateFraction = 15;

  static Expr CellCount(const Builtin& op) {
    ExpectRank(op[kInputWeights + kForgetGate], 2, "a matrix of weights");
    return op[kInputWeights + kForgetGate].dim(0);
  }

  // The tensors of the gates, one below the other, with a scale for each row.
  Coded Stacked(size_t first, int rank, const std::function<Annotation(size_t gate)>& format_of) const {
    Values parts;
    Annotation joint{op_[first + kForgetGate].dtype()};
    for (size_t gate = first_gate_; gate <= kOutputGate; ++gate) {
      const Value part = op_[first + gate];
      ExpectRank(part, rank, "a tensor of a gate");
      parts.push_back(RequireShape(part, With(part.shape(), 0, cells_), "a tensor of a gate"));
      const Annotation own = format_of(gate);
      for (int64_t row = 0; row < cells_.range().max && own.IsQuantized(); ++row) {
        joint.scales.push_back(own.scales[row % own.scales.size()]);
        joint.zero_points.push_back(own.zero_points[row % own.scales.size()]);
      }
    }
    return {Concat(parts, 0), joint};
  }
  Coded Weights(size_t first) const {
    return Stacked(first, 2, [&](size_t gate) { return op_.Input(first + gate); });
  }
  Coded Biases() const {
    return Stacked(kBiases, 1,
                   [&](size_t gate) { return op_.BiasFormat(kBiases + gate, 0, kInputWeights + gate); });
  }

  Value PerCell(size_t k) const {
    return RequireShape(ExpectFloat(op_.Real(k)), {cells_}, "a vector of a gate");
  }

  Value Factor(Value x, size_t first_weights) const {
    return op_.Factor(x, first_weights + kForgetGate, 1, op_.HybridRange());
  }

  // A 16-bit format with so many fraction bits. In a float layer it is no quantisation at all.
  Annotation FixedPoint(int fraction_bits) const {
    return is_integer_ ? Annotation{DType::kI16, {}, {std::ldexp(1, -fraction_bits)}, {0}} : Annotation();
  }
  static Value Rounded(Value x, const Annotation& format) {
    return Dequantized(Quantized(x, format), format);
  }
  Value Preactivation(Value x) const { return normalizes_ ? x : Rounded(x, FixedPoint(kSumFraction)); }
  Value Activation(Value x, Expr (*f)(const Expr&)) const {
    return Rounded(Map(x, f), FixedPoint(kGateFraction));
  }

  // The integer kernel has no other activation than tanh.
  Value Squashed(Value x) const {
    const Value chosen = Map(x, [&](const Expr& e) { return op_.Activate(e); });
    return is_integer_ ? Activation(x, Tanh) : chosen;
  }

  Value Clipped(Value x, std::string_view attribute) const {
    const double limit = op_.node.Float(attribute, 0);
    return limit > 0 ? Map(x, [&](const Expr& e) { return Clamp(e, -limit, limit); }) : x;
  }

  // What a gate's activation takes, from the sums of all gates. Its peephole looks at `cell`.
  Value GateInput(Value sums, size_t gate, Value cell) const {
    Value sum = Slice(sums, 1, cells_ * (gate - first_gate_), cells_);
    const size_t peephole = kPeepholes + std::min(gate, kCandidate);  // The candidate has none.
    if (gate != kCandidate && op_.node.Has(peephole)) sum = Preactivation(sum + cell * PerCell(peephole));
    if (!normalizes_) return sum;
    constexpr double kEpsilon = 1e-8;
    const Value normal = LayerNorm(sum, PerCell(kNorms + gate), PerCell(kBiases + gate), 1, kEpsilon).y;
    return Rounded(normal, FixedPoint(kSumFraction));
  }

  // From the stored states before a step to those after it.
  Values Step(Value from_input, Value recurrent_weights, Value stored_output, Value stored_cell) const {
    const Annotation& output_format = op_.Input(kOutputState);
    const Annotation& cell_format = op_.Input(kCellState);
    const auto like_cell = [&](Value x) { return Rounded(x, cell_format); };
    const Value before = ExpectFloat(Dequantized(stored_cell, cell_format));
    const Value from_state =
        Project(op_, Factor(Dequantized(stored_output, output_format), kRecurrentWeights), recurrent_weights);
    const Value sums = Preactivation(from_input + Preactivation(from_state));

    const Value forget = Activation(GateInput(sums, kForgetGate, before), Sigmoid);
    const Value input = first_gate_ == kInputGate ? Activation(GateInput(sums, kInputGate, before), Sigmoid)
                                                  : Map(forget, [](const Expr& e) { return 1 - e; });
    const Value added = like_cell(input * Squashed(GateInput(sums, kCandidate, before)));
    const Value new_cell = Quantized(Clipped(like_cell(forget * before) + added, "cell_clip"), cell_format);

    const Value cell = Dequantized(new_cell, cell_format);
    const Value hidden = Activation(GateInput(sums, kOutputGate, cell), Sigmoid) * Squashed(cell);
    return {Quantized(Projected(hidden), output_format), new_cell};
  }

  Value Projected(Value hidden) const {
    op_.node.MarkRead("projection_clip");  // Without a projection it has no effect.
    if (!op_.node.Has(kProjection)) return hidden;
    Value y = Project(op_, op_.Factor(hidden, kProjection, 1, op_.HybridRange()), op_.Real(kProjection));
    if (op_.node.Has(kProjectionBias)) y = y + op_.Real(kProjectionBias);
    return Clipped(y, "projection_clip");
  }

  const Builtin& op_;
  bool is_integer_;
  size_t first_gate_;  // Without weights of its own, the input gate is one minus the forget gate.
  bool normalizes_;
  Expr cells_;
};

Outputs SequenceLstm(const Builtin& op) {
  ExpectRank(op[0], 3, "the input");
  return LstmLayer(op).Run(op.Real(0), op.node.Flag("time_major") ? 0 : 1);
}

Outputs LstmStep(const Builtin& op) {
  ExpectRank(op[0], 2, "the input");
  Outputs outputs = LstmLayer(op).Run(Unsqueeze(op.Real(0), {0}), 0);
  outputs[0] = Squeeze(outputs[0].tensor, {0});
  return outputs;
}

// Each filter projects the input to one number, remembers the last few, and weighs those over time. A unit
// adds up `rank` filters.
Outputs Svdf(const Builtin& op) {
  enum Input : uint8_t { kX, kFeatureWeights, kTimeWeights, kBias, kState };
  for (const size_t k : {kX, kFeatureWeights, kTimeWeights}) ExpectRank(op[k], 2, "each operand");
  const Expr batch = op[kX].dim(0);
  const Expr filters = op[kFeatureWeights].dim(0);
  const Expr memory = op[kTimeWeights].dim(1);
  const int64_t rank = CountAttribute(op.node, "rank");
  const Value weights = Require(op.Real(kTimeWeights),
                                Eq(op[kTimeWeights].dim(0), filters) && Eq(filters % rank, 0) && memory > 0,
                                "the weights do not fit the rank or each other");

  const Value x = op.Factor(op.Real(kX), kFeatureWeights, 1, op.HybridRange());
  const Value newest = Quantized(Project(op, x, op.Real(kFeatureWeights)), op.Input(kState));
  const Value older = Slice(Reshape(op[kState], {batch, filters, memory}), 2, 1, memory - 1);
  const Value stored = Concat({older, Unsqueeze(newest, {2})}, 2);

  const Value history = Dequantized(stored, op.Input(kState));
  ExpectSameType(ExpectFloat(history), weights);
  Value y = Sum({batch, filters / rank}, {rank, memory}, [&](const Indices& i, const Indices& r) {
    const Expr filter = i[1] * rank + r[0];
    return history(i[0], filter, r[1]) * weights(filter, r[1]);
  });
  y = AddBias(y, op.Bias(kBias, kState, kTimeWeights));
  // The integer kernel applies no activation, beyond what the range of its output cuts off.
  const Value activated = op.Result(y);
  return {op.Input(kX).IsQuantized() ? op.Stored(y) : activated, Reshape(stored, op[kState].shape())};
}

}  // namespace

Operators RecurrentOperators() {
  return {
      Entry("tflite.LSTM", LstmStep),
      Entry("tflite.SVDF", Svdf),
      Entry("tflite.UNIDIRECTIONAL_SEQUENCE_LSTM", SequenceLstm),
  };
}

}  // namespace onnxcc::tflite
