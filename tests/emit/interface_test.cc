// The signature, the header and the statements, from a model's ports and a Program that the test builds.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "emit/emit.h"
#include "emit/statements.h"
#include "ir/text.h"
#include "support/error.h"

namespace onnxcc {
namespace {

using testing::HasSubstr;

class Interface : public testing::Test {
 protected:
  Interface() {
    model_.graph = Parse(R"(graph (%x: i8[2, 3], %h: f32[4]) {
      %y: f32[4] = %h[i0] + f32(%x[0, 0])
      return %y
    })");
    model_.inputs = {{.name = "audio/in", .quantization = Quantization{0.5, -3}}, {.name = "hidden"}};
    model_.outputs = {{.name = "int"}};
    program_.arenas = {{.bytes = 48}};
  }

  Unit Described() const {
    Unit unit{.file_name = "kws",
              .prefix = "kws",
              .model = model_,
              .program = program_,
              .target = FindTarget("generic")};
    unit.signature = DescribeSignature(unit);
    return unit;
  }

  Model model_;
  Program program_;
};

TEST_F(Interface, InputsComeBeforeOutputs) {
  const CFunction run = Described().signature.run;
  EXPECT_EQ(run.HeaderPrototype(),
            "int kws_run(void *arena, const int8_t *audio_in, const float *hidden, float *int_)");
  EXPECT_EQ(run.Call(&CParameter::SourceName), "kws_run(arena, in_audio_in, in_hidden, out_int_)");
}

TEST_F(Interface, AStateLeavesTheParameters) {
  model_.states = {{.input = 1, .output = 0}};
  const Unit unit = Described();
  EXPECT_EQ(unit.signature.run.HeaderPrototype(),
            "int kws_run(void *arena, kws_state_t *state, const int8_t *audio_in)");
  EXPECT_EQ(unit.signature.outputs[0].kind, PortPlace::kInState);
  EXPECT_EQ(unit.signature.outputs[0].access, "hidden");
  EXPECT_THAT(EmitHeader(unit), HasSubstr("typedef struct {\n  float hidden[4];\n} kws_state_t;\n"));
  EXPECT_THAT(EmitHeader(unit), HasSubstr("void kws_reset(kws_state_t *state);\n"));
}

TEST_F(Interface, APoolCannotHaveTheNameOfAPort) {
  program_.arenas[0].name = "hidden";
  EXPECT_THROW(Described(), Error);
}

TEST_F(Interface, TheHeaderDescribesEachPort) {
  const std::string header = EmitHeader(Described());
  EXPECT_THAT(header, HasSubstr("#define KWS_ARENA_BYTES 48\n"));
  EXPECT_THAT(header, HasSubstr(R"(
/* Input 'audio/in': i8[2, 3]. */
#define KWS_INPUT0_RANK 2
#define KWS_INPUT0_DIM0 2
#define KWS_INPUT0_DIM1 3
#define KWS_INPUT0_COUNT 6
#define KWS_INPUT0_BYTES 6
#define KWS_INPUT0_SCALE 0.5f
#define KWS_INPUT0_ZERO_POINT (-3)
)"));
}

TEST_F(Interface, ANameIsNeverTakenForAPlaceholder) {
  model_.inputs[0].name = "${NAME} $0 ${declarations}";
  EXPECT_THAT(EmitHeader(Described()), HasSubstr("/* Input '${NAME} $0 ${declarations}': i8[2, 3]. */"));
}

TEST_F(Interface, LoopCountersAreNamedByTheirDepth) {
  const Expr row = Axis(7, 2);
  const Expr column = Axis(8, 4);
  const Expr out = Pointer("out", DType::kF32, 8);
  const auto store = [&](const Expr& at) {
    return Statements{{Statement::kAssign, {Element(out, at), Const(DType::kF32, 1)}}};
  };
  Statements body = For(row, For(column, store(column)));
  Append(body, For(column, store(column)));
  Append(body, When(Local("bad", DType::kBool),
                    {{.kind = Statement::kFail, .number = static_cast<int>(RunError::kIndex)}}));
  ExpressionWriter expressions;
  EXPECT_EQ(StatementWriter(Described(), expressions).FunctionBody(body),
            R"(  for (index_t i0 = 0; i0 < 2; ++i0) {
    for (index_t i1 = 0; i1 < 4; ++i1) {
      out[i1] = 1.0f;
    }
  }
  for (index_t i0 = 0; i0 < 4; ++i0) {
    out[i0] = 1.0f;
  }
  if (bad) {
    return KWS_ERR_INDEX;
  }
)");
}

}  // namespace
}  // namespace onnxcc
