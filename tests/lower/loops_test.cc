// The loops that small formulas get, as text.
#include <gtest/gtest.h>

#include "tests/lower/lower_testing.h"

namespace onnxcc {
namespace {

TEST(Map, ARemainderIsOnePartialVector) {
  constexpr std::string_view kGraph = R"(
    graph (%x: f32[19]) {
      %y: f32[19] = -%x[i0]
      return %y
    })";
  EXPECT_EQ(KernelText(kGraph, "x86-avx2"), R"(
kernel 0 (out, x0) {
  for i101 < 2 {
    f32x8_store(&out[i101 * 8], f32x8_neg(f32x8_load(&x0[i101 * 8])))
  }
  i32x8_store_part(&out[16], i32x8_bitcast(f32x8_neg(f32x8_bitcast(i32x8_load_part(x0, 16, 0, 3, AS_32)))), 3, AS_32)
}
)");
}

TEST(Map, AxesThatRunOnAreMerged) {
  constexpr std::string_view kGraph = R"(
    graph (%x: f32[3, 8]) {
      %y: f32[3, 8] = -%x[i0, i1]
      return %y
    })";
  EXPECT_EQ(KernelText(kGraph, "x86-avx2"), R"(
kernel 0 (out, x0) {
  for i103 < 3 {
    f32x8_store(&out[i103 * 8], f32x8_neg(f32x8_load(&x0[i103 * 8])))
  }
}
)");
}

TEST(Map, AdjacentElementsAreCopiedAsABlock) {
  constexpr std::string_view kGraph = R"(
    graph (%x: f32[4, 100]) {
      %y: f32[4, 90] = %x[i0, i1 + 5]
      return %y
    })";
  EXPECT_EQ(KernelText(kGraph, "x86-avx2"), R"(
kernel 0 (out, x0) {
  for i101 < 4 {
    copy_bytes(&out[i101 * 90], &x0[i101 * 100 + 5], 360)
  }
}
)");
}

TEST(Map, AnInvariantLoadIsHoisted) {
  constexpr std::string_view kGraph = R"(
    graph (%x: f32[64], %s: f32[1]) {
      %y: f32[64] = %x[i0] * %s[0]
      return %y
    })";
  EXPECT_EQ(KernelText(kGraph, "x86-avx2"), R"(
kernel 0 (out, x0, x1) {
  let t0 = x1[0]
  for i101 < 8 {
    f32x8_store(&out[i101 * 8], f32x8_mul(f32x8_load(&x0[i101 * 8]), f32x8_splat(t0)))
  }
}
)");
}

TEST(Map, ATransposeGoesInTiles) {
  constexpr std::string_view kGraph = R"(
    graph (%x: f32[128, 64]) {
      %y: f32[64, 128] = %x[i1, i0]
      return %y
    })";
  EXPECT_EQ(KernelText(kGraph, "x86-avx2"), R"(
kernel 0 (out, x0) {
  for i103 < 2 {
    i32x8_transpose_32(&out[i103 * 64], 128, &x0[i103 * 4096], 64, 64, 64)
  }
}
)");
}

TEST(Map, ABoundedAxisEndsInPartialVectors) {
  constexpr std::string_view kGraph = R"(
    size N in [1, 100]
    graph (%x: f32[N]) {
      %y: f32[N] = -%x[i0]
      return %y
    })";
  EXPECT_EQ(KernelText(kGraph, "x86-avx2"), R"(
kernel 0 (out, x0, N) {
  for i100 < N / 8 {
    f32x8_store(&out[i100 * 8], f32x8_neg(f32x8_load(&x0[i100 * 8])))
  }
  for N / 8 <= i102 < (N + 7) / 8 {
    let t0 = min(i102 * -8 + N, 8)
    i32x8_store_part(&out[i102 * 8], i32x8_bitcast(f32x8_neg(f32x8_bitcast(i32x8_load_part(x0, i102 * 8, 0, max(t0, 0), AS_32)))), t0, AS_32)
  }
}
)");
}

TEST(Reduction, TheRowsOfATileShareALoadOfWeights) {
  constexpr std::string_view kGraph = R"(
    graph (%x: f32[2, 100], %w: f32[100, 8]) {
      %y: f32[2, 8] = reduce sum [100] %x[i0, i2] * %w[i2, i1]
      return %y
    })";
  EXPECT_EQ(KernelText(kGraph, "x86-avx2"), R"(
kernel 0 (out, x0, x1) {
  let t2 = f32x8_splat(f32(0.0))
  var acc0 = t2
  var acc1 = t2
  for i106 < 25 {
    let t3 = f32x8_held(f32x8_load(&x1[i106 * 32]))
    acc0 = f32x8_fma(f32x8_splat(x0[i106 * 4]), t3, acc0)
    acc1 = f32x8_fma(f32x8_splat(x0[i106 * 4 + 100]), t3, acc1)
    let t4 = f32x8_held(f32x8_load(&x1[i106 * 32 + 8]))
    acc0 = f32x8_fma(f32x8_splat(x0[i106 * 4 + 1]), t4, acc0)
    acc1 = f32x8_fma(f32x8_splat(x0[i106 * 4 + 101]), t4, acc1)
    let t5 = f32x8_held(f32x8_load(&x1[i106 * 32 + 16]))
    acc0 = f32x8_fma(f32x8_splat(x0[i106 * 4 + 2]), t5, acc0)
    acc1 = f32x8_fma(f32x8_splat(x0[i106 * 4 + 102]), t5, acc1)
    let t6 = f32x8_held(f32x8_load(&x1[i106 * 32 + 24]))
    acc0 = f32x8_fma(f32x8_splat(x0[i106 * 4 + 3]), t6, acc0)
    acc1 = f32x8_fma(f32x8_splat(x0[i106 * 4 + 103]), t6, acc1)
  }
  f32x8_store(&out[0], acc0)
  f32x8_store(&out[8], acc1)
}
)");
}

TEST(Reduction, ALongFloatSumGoesInBlocks) {
  constexpr std::string_view kGraph = R"(
    graph (%x: f32[1048576]) {
      %y: f32[] = reduce sum [1048576] %x[i0]
      return %y
    })";
  EXPECT_EQ(KernelText(kGraph, "cortex-m0"), R"(
kernel 0 (out, x0) {
  var acc0 = f32(0.0)
  for i102 < 1024 {
    var acc1 = f32(0.0)
    for i105 < 128 {
      var at2 = cursor(&x0[i102 * 1024 + i105 * 8])
      acc1 = acc1 + at2[0]
      acc1 = acc1 + at2[1]
      acc1 = acc1 + at2[2]
      acc1 = acc1 + at2[3]
      acc1 = acc1 + at2[4]
      acc1 = acc1 + at2[5]
      acc1 = acc1 + at2[6]
      acc1 = acc1 + at2[7]
    }
    acc0 = acc0 + acc1
  }
  out[0] = acc0
}
)");
}

TEST(Reduction, ACortexM4KeepsProductsAndSumsApart) {
  constexpr std::string_view kGraph = R"(
    graph (%x: f32[2], %w: f32[2]) {
      %y: f32[] = reduce sum [2] %x[i0] * %w[i0]
      return %y
    })";
  EXPECT_EQ(KernelText(kGraph, "cortex-m4"), R"(
kernel 0 (out, x0, x1) {
  var acc0 = f32(0.0)
  var at1 = cursor(&x0[0])
  var at2 = cursor(&x1[0])
  let t3 = f32_unfused_mul(at1[0], at2[0])
  let t4 = f32_unfused_mul(at1[1], at2[1])
  acc0 = f32_unfused_add(acc0, t3)
  acc0 = f32_unfused_add(acc0, t4)
  out[0] = acc0
}
)");
}

}  // namespace
}  // namespace onnxcc
