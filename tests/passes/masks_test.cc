#include "passes/passes.h"
#include "tests/passes/pass_testing.h"

namespace onnxcc {
namespace {

// Adds a mask of 32 by 32 to %x. It is 0 where `is_visible`, and minus infinity elsewhere.
std::string WithMask(bool (*is_visible)(int query, int key)) {
  Strings elements;
  for (int k = 0; k < 32 * 32; ++k) elements.emplace_back(is_visible(k / 32, k % 32) ? "0.0" : "-inf");
  return Cat("graph (%x: f32[32, 32]) { %m: f32[32, 32] = constant {", Join(elements),
             "}  %y: f32[32, 32] = %x[i0, i1] + %m[i0, i1]  return %y }");
}

TEST(Masks, ACausalOneBecomesAComparison) {
  ExpectPass(SpellOutMasks, WithMask([](int query, int key) { return key <= query + 2; }), R"(
    graph (%x: f32[32, 32]) {
      %y: f32[32, 32] = %x[i0, i1] + select(i1 <= i0 + 2, f32(0.0), f32(-inf))
      return %y
    })");
}

TEST(Masks, ASlidingWindowStaysATable) {
  ExpectUnchanged(SpellOutMasks,
                  WithMask([](int query, int key) { return key <= query && key > query - 8; }));
}

}  // namespace
}  // namespace onnxcc
