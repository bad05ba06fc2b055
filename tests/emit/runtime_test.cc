#include "emit/runtime.h"

#include <absl/strings/str_replace.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "emit/expression.h"
#include "support/error.h"
#include "target/runtime_table.h"

namespace onnxcc {
namespace {

using testing::HasSubstr;
using testing::Not;

// What generated code may call on this target.
Strings FunctionsOf(const Target& target) {
  const bool multiplies_pairs =
      std::ranges::any_of(target.dots, [](const Dot& d) { return Bits(d.activation) == 16; });
  const Strings for_pairs = {"i32xN_even_bytes", "i32xN_odd_bytes", "i32xN_interleave"};
  Strings names;
  for (const RuntimeEntry& entry : RuntimeTable()) {
    if (entry.kind != RuntimeEntry::kFunction || entry.name.starts_with("dot_") ||
        entry.needs > target.shuffles)
      continue;
    if (!multiplies_pairs && std::ranges::count(for_pairs, entry.name) > 0) continue;
    for (const VectorUnit& unit : target.units) {
      if (unit.lanes > 1 || entry.name.find("xN") == std::string::npos)
        AddNew(names, {absl::StrReplaceAll(entry.name, {{"xN", Cat("x", unit.lanes)}})});
    }
  }
  for (const Dot& dot : target.dots) {
    if (!dot.dual_mac) AddNew(names, {Cat(dot.name)});
  }
  return names;
}

TEST(Runtime, EveryTargetDefinesAllThatIsDeclared) {
  std::vector<Target> targets;
  for (const Target& target : AllTargets()) {
    const std::vector<Target> own = target.variants.empty() ? std::vector{target} : target.variants;
    targets.insert(targets.end(), own.begin(), own.end());
  }
  for (const Target& target : targets) {
    const Strings functions = FunctionsOf(target);
    const std::string runtime = RuntimeFor(Join(functions), target);
    for (const std::string& name : functions)
      EXPECT_NE(runtime.find(name + "("), std::string::npos) << name << " on " << target.name;
  }
}

TEST(Runtime, OnlyWhatIsUsedIsLinked) {
  const std::string runtime = RuntimeFor("f32x8_abs(a); /* f32x8_exp */ lane_mask", FindTarget("x86-avx2"));
  EXPECT_THAT(runtime, HasSubstr("i32x8_and("));
  EXPECT_THAT(runtime, Not(HasSubstr("f32x8_exp")));
  EXPECT_THAT(runtime, Not(HasSubstr("lane_mask")));
  EXPECT_THAT(runtime, Not(HasSubstr("<math.h>")));
  EXPECT_THAT(RuntimeFor("f32_sqrt(a)", FindTarget("generic")), HasSubstr("<math.h>"));
}

TEST(Runtime, AnUnknownNameIsAnError) {
  const ExpressionWriter write;
  const Expr x = Local("x", DType::kF32, 8);
  EXPECT_EQ(write(Runtime("f32x8_exp", DType::kF32, 8, {x})), "f32x8_exp(x)");
  EXPECT_THROW(write(Runtime("f32x8_gamma", DType::kF32, 8, {x})), Error);
  EXPECT_THROW(write(Runtime("f32x8_exp", DType::kF32, 8, {x, x})), Error);
  EXPECT_THROW(RuntimeFor("dot_u8x12(s, x, w)", FindTarget("generic")), Error);
}

}  // namespace
}  // namespace onnxcc
