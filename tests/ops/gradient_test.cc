#include "ops/training/gradient.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "ir/evaluate.h"
#include "ir/verify.h"
#include "ops/algebra.h"
#include "ops/training/adjoint.h"
#include "tests/ops/onnx_testing.h"

namespace onnxcc {
namespace {

using Function = std::function<Value(const Values&)>;

Value Vector(const Ints& values) {
  return Constant(Tensor::FromInts(DType::kI64, {std::ssize(values)}, values));
}

Tensor Noise(const Ints& dims, std::mt19937& random) {
  std::vector<double> values(ElementCount(dims));
  for (double& value : values) value = std::ldexp(random(), -31) - 1;
  return Tensor::FromDoubles(DType::kF64, dims, values);
}

// Compares each element of each gradient of a randomly weighted sum of `f` with a central difference.
void ExpectFiniteDifferences(const std::vector<Ints>& shapes, const Function& f, unsigned seed = 0) {
  constexpr double kStep = 1e-6;
  std::mt19937 random(seed);
  const GraphBuilder builder;
  Values variables;
  std::vector<Tensor> inputs;
  for (const Ints& dims : shapes) {
    variables.push_back(Parameter({DType::kF64, ToShape(dims)}));
    inputs.push_back(Noise(dims, random));
  }
  const Value y = f(variables);
  const Value weights = Constant(Noise(*StaticDims(y.shape()), random));
  const Value loss = Reduce(Reducer::kSum, y * weights, Iota(0, y.rank()), kDropDims);
  const Graph forward = builder.Finish({loss});
  const Graph backward = builder.Finish(Gradients(loss, variables));
  Verify(backward);
  const std::vector<Tensor> gradients = Evaluate(backward, inputs);
  for (size_t k = 0; k < inputs.size(); ++k) {
    ASSERT_EQ(gradients[k].dims(), shapes[k]);
    for (int64_t at = 0; at < inputs[k].size(); ++at) {
      const auto moved = [&](double step) {
        std::vector<Tensor> point = inputs;
        point[k].Set(at, FromDouble(inputs[k].Double(at) + step, DType::kF64));
        return Evaluate(forward, point)[0].Double(0);
      };
      const double slope = (moved(kStep) - moved(-kStep)) / (2 * kStep);
      ASSERT_NEAR(gradients[k].Double(at), slope, 1e-6 * (1 + std::abs(slope)))
          << "input " << k << " at " << at;
    }
  }
}

// An operator's floating-point inputs come first, and then its integer vectors.
struct Case {
  std::string type;
  std::vector<Ints> shapes;
  Attributes attributes;
  std::vector<Ints> vectors;

  Value operator()(Values inputs) const {
    for (const Ints& vector : vectors) inputs.push_back(Vector(vector));
    return Onnx(type, inputs, attributes);
  }
};

std::vector<Case> AffineCases() {
  const Ints image = {1, 2, 5, 4};
  return {
      {"Conv", {image, {3, 2, 3, 2}, {3}}, {{"pads", Ints{1, 0, 1, 1}}}},
      {"Conv", {image, {2, 2, 3, 3}}, {{"pads", Ints{1, 1, 1, 1}}, {"strides", Ints{2, 2}}}},
      {"Conv", {image, {2, 2, 1, 2}}, {{"strides", Ints{2, 3}}}},
      {"Conv", {{1, 1, 9}, {1, 1, 3}}, {{"dilations", Ints{2}}, {"pads", Ints{2, 0}}}},
      {"Conv", {{1, 1, 9}, {1, 1, 3}}, {{"dilations", Ints{2}}, {"strides", Ints{2}}}},
      {"Conv", {{2, 6, 3}, {4, 3, 2}}, {{"group", 2}}},
      {"Conv", {image, {2, 1, 3, 3}}, {{"group", 2}, {"strides", Ints{2, 1}}}},
      {"AveragePool",
       {image},
       {{"kernel_shape", Ints{3, 2}}, {"strides", Ints{2, 2}}, {"pads", Ints{1, 0, 1, 0}}}},
      {"MaxPool",
       {image},
       {{"kernel_shape", Ints{3, 2}}, {"strides", Ints{2, 2}}, {"pads", Ints{1, 0, 1, 0}}}},
      {"GlobalAveragePool", {image}},
      {"MatMul", {{2, 1, 2, 3}, {3, 3, 2}}},
      {"Gemm", {{3, 2}, {4, 3}, {4}}, {{"transA", 1}, {"transB", 1}, {"alpha", 0.5}}},
      {"Einsum", {{3, 3, 2}, {2, 4}}, {{"equation", "iij,jk->ki"}}},
      {"Div", {{2, 1, 3}, {4, 1}}},
      {"Slice", {{7, 5}}, {}, {{6, 1}, {0, 5}, {0, 1}, {-2, 3}}},
      {"Pad", {{2, 3}}, {}, {{1, -1, 0, 2}}},
      {"Tile", {{2, 3}}, {}, {{3, 2}}},
      {"DepthToSpace", {{1, 8, 2, 1}}, {{"blocksize", 2}}},
      {"Concat", {{2, 1}, {2, 3}}, {{"axis", 1}}},
      {"LayerNormalization", {{2, 4}, {4}, {4}}},
      {"BatchNormalization", {{3, 2, 2}, {2}, {2}, {2}, {2}}, {{"training_mode", 1}}},
      {"LogSoftmax", {{2, 4}}},
      {"ReduceProd", {{2, 4}}, {}, {{1}}},
      {"Attention", {{1, 4, 2, 2}, {1, 2, 3, 2}, {1, 2, 3, 2}}, {{"is_causal", 1}}},
  };
}

TEST(GradientTest, AffineOperatorsMatchFiniteDifferences) {
  for (const Case& c : AffineCases()) {
    SCOPED_TRACE(c.type + ShapeText(ToShape(c.shapes.back())));
    ExpectFiniteDifferences(c.shapes, c);
  }
}

TEST(GradientTest, AffineOperatorsNeedNoScatter) {
  for (const Case& c : AffineCases()) {
    const GraphBuilder builder;
    Values variables;
    for (const Ints& dims : c.shapes) variables.push_back(Parameter({DType::kF32, ToShape(dims)}));
    for (const auto& node : builder.Finish(Gradients(c(variables), variables)).nodes) {
      EXPECT_FALSE(node->As<UpdateOp>()) << c.type;
      const auto* compute = node->As<ComputeOp>();
      if (c.type != "Conv" || compute == nullptr || !compute->term.defined()) continue;
      for (const Op op : {Op::kSelect, Op::kDiv, Op::kMod})
        EXPECT_FALSE(compute->term.Contains(op)) << compute->term;
    }
  }
}

TEST(GradientTest, OtherOperatorsMatchFiniteDifferences) {
  const std::vector<Case> cases = {
      {"Conv", {{1, 1, 12}, {1, 1, 3}}, {{"dilations", Ints{3}}, {"strides", Ints{2}}}},
      {"ConvTranspose", {{1, 2, 3, 2}, {2, 2, 3, 2}}, {{"strides", Ints{2, 1}}, {"pads", Ints{1, 0, 0, 1}}}},
      {"Gather", {{4, 2}}, {}, {{3, 0, 3, -2}}},
      {"Pad", {{2, 4}}, {{"mode", "reflect"}}, {{0, 2, 1, 3}}},
      {"CumSum", {{3, 4}}, {{"reverse", 1}}, {{1}}},
      {"CumProd", {{2, 4}}, {}, {{1}}},
      {"TopK", {{2, 5}}, {}, {{2}}},
      {"SoftmaxCrossEntropyLoss", {{3, 4}}, {{"ignore_index", 1}}, {{3, 1, 0}}},
      {"GridSample", {{1, 1, 3, 4}, {1, 2, 2, 2}}, {{"mode", "cubic"}}},
      {"DFT", {{1, 6, 2}}},
      {"Det", {{2, 3, 3}}},
      {"GRU", {{3, 1, 2}, {1, 6, 2}, {1, 6, 2}, {1, 12}}},
      {"LSTM", {{3, 2, 1}, {2, 4, 1}, {2, 4, 1}}, {{"direction", "bidirectional"}}},
  };
  for (const Case& c : cases) {
    SCOPED_TRACE(c.type);
    ExpectFiniteDifferences(c.shapes, c);
  }
}

TEST(GradientTest, EachScalarFunctionMatchesFiniteDifferences) {
  for (int code = static_cast<int>(Op::kNeg); code <= static_cast<int>(Op::kAtanh); ++code) {
    const auto op = static_cast<Op>(code);
    SCOPED_TRACE(Name(op));
    ExpectFiniteDifferences({{4}}, [&](const Values& x) {
      return Map(x[0], [&](const Expr& e) { return Unary(op, e * 0.4 + (op == Op::kAcosh ? 2 : 0.45)); });
    });
  }
  for (const Op op : {Op::kMod, Op::kMin, Op::kMax, Op::kPow}) {
    SCOPED_TRACE(Name(op));
    ExpectFiniteDifferences({{6}, {6}}, [&](const Values& x) {
      return Map(x[0], x[1], [&](const Expr& a, const Expr& b) { return Binary(op, a + 1, b + 1); });
    });
  }
}

TEST(GradientTest, ScattersMayWriteAnElementTwice) {
  for (const char* reduction : {"none", "add", "mul", "max"}) {
    SCOPED_TRACE(reduction);
    ExpectFiniteDifferences({{4}, {3}}, [&](const Values& x) {
      return Onnx("ScatterElements", {x[0], Vector({2, 0, 2}), x[1]}, {{"reduction", reduction}});
    });
  }
}

TEST(GradientTest, FollowsTheTripsTaken) {
  ExpectFiniteDifferences({{3}, {6, 3}}, [](const Values& x) {
    return While(6, {ScalarOf(Bool(true)), x[0]}, [&](const Expr& trip, const Values& carried) {
      const Value next = Loop(2, {carried[1]}, [&](const Expr& inner, const Values& y) {
        return Values{Map(y[0], Tanh) * Pick(x[1], 0, trip + inner) + x[0]};
      })[0];
      return Values{ScalarOf(trip < 2), next};
    })[1];
  });
}

TEST(GradientTest, FollowsTheBranchTaken) {
  for (unsigned seed = 0; seed < 4; ++seed) {
    const Function f = [](const Values& x) {
      const Value square = x[0] * x[0];
      return If(
          ScalarOf(x[0](0) > 0), [&] { return Values{square * x[0]}; },
          [&] { return Values{square + x[1]}; })[0];
    };
    ExpectFiniteDifferences({{3}, {3}}, f, seed);
  }
}

TEST(GradientTest, DropoutPassesOnWhatItKept) {
  ExpectFiniteDifferences({{12}}, [](const Values& x) {
    return Onnx("Dropout", {x[0], ScalarOf(0.4), ScalarOf(Bool(true))});
  });
}

// Every tensor is [1, 2, 3, 3], so that any operator can follow any other.
Value RandomGraph(const Values& variables, std::mt19937& random) {
  const Attributes window = {{"kernel_shape", Ints{2, 2}}, {"pads", Ints{1, 0, 0, 1}}};
  const Strings unary = {"Tanh",      "Sigmoid", "Gelu",      "Softplus", "Elu",
                         "LeakyRelu", "Softmax", "HardSwish", "Sin"};
  const Strings binary = {"Add", "Sub", "Mul", "MatMul", "PRelu"};
  Values pool = {variables[0], variables[1]};
  for (int k = 0; k < 8; ++k) {
    const Value a = pool.back();
    const Value b = pool[random() % pool.size()];
    const std::vector<std::function<Value()>> choices = {
        [&] { return Onnx(unary[random() % unary.size()], {a}); },
        [&] {
          return Onnx(binary[random() % binary.size()], {a, b});
        },
        [&] { return Onnx(random() % 2 == 0 ? "MaxPool" : "AveragePool", {a}, window); },
        [&] {
          return Onnx("Conv", {a, variables[2]}, window);
        },
        [&] {
          return Onnx("Gather", {a, Vector({2, 0, 2})}, {{"axis", 2}}) + b;
        },
        [&] {
          return Transpose(a, {0, 1, 3, 2}) * Mean(b, {static_cast<int64_t>(random() % 4)}, kKeepDims);
        },
    };
    pool.push_back(choices[random() % choices.size()]());
  }
  return pool.back();
}

TEST(GradientTest, RandomGraphsMatchFiniteDifferences) {
  for (unsigned seed = 0; seed < 20; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    ExpectFiniteDifferences(
        {{1, 2, 3, 3}, {1, 2, 3, 3}, {2, 2, 2, 2}}, [&](const Values& x) { return RandomGraph(x, random); },
        seed);
  }
}

TEST(GradientTest, SolvedScattersEqualOrderedWrites) {
  std::mt19937 random(1);
  const auto below = [&](int end) { return static_cast<int64_t>(random() % end); };
  for (int round = 0; round < 300; ++round) {
    const GraphBuilder builder;
    const Ints extents = {1 + below(6), 1 + below(4), 1 + below(3)};
    const Shape domain = ToShape(extents);
    const Shape shape = {1 + below(12), 1 + below(5)};
    const Value terms = Constant(Noise(extents, random));
    Indices indices = {below(5) - 2, below(3)};
    for (const Expr& axis : Axes(domain)) {
      const Exprs forms = {axis, axis, axis, axis / 2, axis % 2};
      for (Expr& index : indices) {
        const Expr form = forms[below(5)];
        if (below(2) == 0) index = index + form * (below(7) - 2);
      }
    }
    const Expr term = round % 2 == 0 ? terms(Axes(domain)) : terms(Axes(domain)) + 1;
    const Value written = Update(Full(shape, 0.0), domain, [&](const Indices&) {
      return Write{indices, State(DType::kF64, indices) + term};
    });
    const auto results = Evaluate(builder.Finish({ScatterSum(shape, domain, indices, term), written}), {});
    ASSERT_THAT(results[0].ToDoubles(),
                testing::Pointwise(testing::DoubleNear(1e-12), results[1].ToDoubles()))
        << ShapeText(indices) << " over " << ShapeText(domain);
  }
}

TEST(GradientTest, SaturatedActivationsHaveFiniteGradients) {
  for (const char* type : {"Sigmoid", "Softplus", "Elu", "Tanh", "Mish", "Gelu"}) {
    const GraphBuilder builder;
    const Value x = Parameter({DType::kF32, {2}});
    const Graph graph = builder.Finish(Gradients(Onnx(type, {x}), {x}));
    const Tensor gradient = Evaluate(graph, {Tensor::FromDoubles(DType::kF32, {2}, {-200, 200})})[0];
    EXPECT_THAT(gradient.ToDoubles(), testing::Each(testing::DoubleNear(0.5, 0.5001))) << type;
  }
}

TEST(GradientTest, ThePowerOfAHalfIsAsSteepAsTheRoot) {
  const GraphBuilder builder;
  const Value x = Parameter({DType::kF32, {2}});
  const Graph graph = builder.Finish(Gradients(Onnx("Pow", {x, ScalarOf(Const(DType::kF32, 0.5))}), {x}));
  const Tensor gradient = Evaluate(graph, {Tensor::FromDoubles(DType::kF32, {2}, {0, 4})})[0];
  EXPECT_THAT(gradient.ToDoubles(), testing::ElementsAre(INFINITY, 0.25));
}

TEST(GradientTest, RefusesByName) {
  const GraphBuilder builder;
  const Value x = Parameter({DType::kF32, {2}});
  const Value scale = ScalarOf(Const(DType::kF32, 0.5));
  const Value y = Onnx("DequantizeLinear", {Onnx("QuantizeLinear", {x, scale}), scale});
  EXPECT_THAT([&] { Gradients(y, {x}); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("QuantizeLinear 'node'")));
}

}  // namespace
}  // namespace onnxcc
