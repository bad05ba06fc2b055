#include <absl/strings/str_format.h>
#include <gtest/gtest.h>

#include <map>

#include "support/error.h"
#include "support/text.h"
#include "tools/cycles/meter.h"

namespace onnxcc {
namespace {

using thumb::Core;

constexpr uint32_t kRam = 0x20000000;
constexpr uint32_t kTable = 0x400;  // In flash. Its first word points to kTable + 0x200.

// Writes a log as QEMU would. The marks that start and finish a run lie before and after all other code.
class Log {
 public:
  explicit Log(Core core, double miss = 0)
      : meter_(core, {.flash = {.miss = miss}}, Image(),
               "00000100 t board_mark_0_7\n00000300 t board_mark_1_8\n00000200 t board_mark_2_9\n"
               "00000210 t board_mark_4_10\n",
               1) {}

  // An instruction whose text starts with a space takes four bytes.
  Log& Block(uint32_t address, const Strings& instructions, const std::map<int, uint32_t>& registers = {}) {
    const uint32_t start = address;
    for (const std::string& text : instructions) {
      const bool wide = text[0] == ' ';
      Line(absl::StrFormat("0x%08x:  %s  %s", address, wide ? "f000 0000" : "0000", text));
      address += wide ? 4 : 2;
    }
    Line(absl::StrFormat("Trace 0: 0x7f0000000100 [00800408/%08x/00000110/ff000200] f", start));
    for (const auto& [number, value] : registers)
      Line(absl::StrFormat("R%02d=%08x R15=%08x", number, value, start));
    return *this;
  }

  RunCycles Finish() { return Block(0x300, {"nop"}).meter_.Finish(); }
  CycleMeter& meter() { return meter_; }

 private:
  static thumb::FlashImage Image() {
    std::string bytes(0x1000, '\0');
    bytes[kTable + 1] = 0x06;
    return {0, bytes};
  }

  void Line(const std::string& line) { EXPECT_TRUE(meter_.Read(line)) << line; }

  CycleMeter meter_;
};

double CyclesOf(Core core, const Strings& code) {
  return Log(core).Block(0x100, {"nop"}).Block(0x102, code).Finish().total.core;
}

// With a miss of 1,000 cycles, the thousands count the misses.
int MissesOf(const Strings& code, const std::map<int, uint32_t>& registers) {
  const Cycles cycles =
      Log(Core::kM4, 1000).Block(0x100, {"nop"}).Block(0x102, code, registers).Finish().total;
  return static_cast<int>(cycles.board - cycles.core) / 1000;
}

TEST(Cycles, LoadsInARowOverlapUnlessOneNeedsTheOther) {
  const Strings run = {"ldr r0, [r4]", "ldr r1, [r4, #4]", "ldrb r2, [r5, r6]"};
  EXPECT_EQ(CyclesOf(Core::kM4, run), 4);
  EXPECT_EQ(CyclesOf(Core::kM0, run), 6);
  EXPECT_EQ(CyclesOf(Core::kM4, {"ldr r0, [r4]", "ldr r1, [r0]"}), 4);
  EXPECT_EQ(CyclesOf(Core::kM4, {"ldr r0, [r4], #4", "ldr r1, [r4]"}), 4);
  EXPECT_EQ(CyclesOf(Core::kM4, {"ldr r0, [r4]", "adds r2, #1", "ldr r1, [r4]"}), 5);
}

TEST(Cycles, EachRegisterOfAListTakesOne) {
  EXPECT_EQ(CyclesOf(Core::kM4, {"push {r4, r5, lr}"}), 4);
  EXPECT_EQ(CyclesOf(Core::kM4, {" vpush {d8, d9}"}), 5);
  EXPECT_EQ(CyclesOf(Core::kM0, {"ldm r0!, {r1, r2}"}), 3);
  EXPECT_EQ(CyclesOf(Core::kM4, {" ldrd r0, r1, [sp, #8]"}), 3);
}

TEST(Cycles, TheM3MultipliesMoreSlowly) {
  const Strings code = {" mla r0, r1, r2, r0", " smull r0, r1, r2, r3"};
  EXPECT_EQ(CyclesOf(Core::kM4, code), 2);
  EXPECT_EQ(CyclesOf(Core::kM3, code), 6);
}

TEST(Cycles, AFloatResultComesLate) {
  EXPECT_EQ(CyclesOf(Core::kM4, {" vmul.f32 s0, s1, s2", " vadd.f32 s3, s3, s0"}), 3);
  EXPECT_EQ(CyclesOf(Core::kM4, {" vmul.f32 s0, s1, s2", " vadd.f32 s3, s3, s4"}), 2);
  EXPECT_EQ(CyclesOf(Core::kM4, {" vfma.f32 s0, s1, s2", " vdiv.f32 s3, s4, s5"}), 17);
}

TEST(Cycles, AConditionIsNoPartOfTheMnemonic) {
  EXPECT_EQ(CyclesOf(Core::kM3, {"cmp r0, #1", "ite ls", " mlals r0, r1, r2, r0", " udivhi r0, r1, r2"}), 10);
}

TEST(Cycles, OnlyATakenBranchRefillsThePipeline) {
  const auto branch = [](Core core, uint32_t next) {
    return Log(core).Block(0x100, {"nop", "bne #0x120"}).Block(next, {"adds r0, #1"}).Finish().total.core;
  };
  EXPECT_EQ(branch(Core::kM4, 0x104), 2);
  EXPECT_EQ(branch(Core::kM4, 0x120), 3);
  EXPECT_EQ(branch(Core::kM0, 0x120), 4);
}

TEST(Cycles, FlashIsFetchedAWordAtATime) {
  EXPECT_EQ(MissesOf({"ldr r1, [r0]", "ldr r1, [r0, #0xc]", "ldr r1, [r0, #0x10]"}, {{0, kTable}}), 2);
  EXPECT_EQ(MissesOf({"ldr r1, [r0]", "ldr r1, [r0, #0x10]"}, {{0, kRam}}), 0);
}

TEST(Cycles, TheCacheKeepsEightLines) {
  const auto twice_over = [](int lines) {
    Strings code;
    for (int k = 0; k < 2 * lines; ++k) code.push_back(Cat("ldr r1, [r0, #", k % lines * 32, "]"));
    return MissesOf(code, {{0, kTable}});
  };
  EXPECT_EQ(twice_over(8), 8);
  EXPECT_EQ(twice_over(9), 18);
}

TEST(Cycles, PointersAreFollowedThroughArithmeticTheStackAndFlash) {
  const std::map<int, uint32_t> registers = {{0, kTable}, {1, 4}, {2, kRam}, {13, kRam}};
  EXPECT_EQ(MissesOf({" add.w r2, r0, r1, lsl #4", "ldr r3, [r2]", "ldr r3, [r0, #0x40]"}, registers), 1);
  EXPECT_EQ(MissesOf({"push {r0, r1}", "ldr r2, [sp]", "ldr r3, [r2]"}, registers), 1);
  EXPECT_EQ(MissesOf({"ldr r2, [r0]", "ldr r3, [r2]", "ldr r3, [r0, #0x200]"}, registers), 2);
  EXPECT_EQ(MissesOf({"ldr r3, [r0], #0x10", "ldr r3, [r0, #-0x10]!", "ldr r3, [r0, #0x10]"}, registers), 2);
  EXPECT_EQ(MissesOf({"ldr r0, [r2]", "ldr r3, [r0]"}, registers), 0);
}

TEST(Cycles, MarksLeaveOutTheHooksAndNameTheKernel) {
  const RunCycles cycles = Log(Core::kM0)
                               .Block(0x210, {"nop", "adds r0, #1"})
                               .Block(0x100, {"nop", "adds r0, #1"})
                               .Block(0x200, {"nop", "push {r4, lr}"})
                               .Block(0x210, {"nop", "adds r0, #1"})
                               .Finish();
  EXPECT_EQ(cycles.total.core, 2);
  EXPECT_EQ(cycles.kernels[0].core, 1);
}

TEST(Cycles, ALogWithoutARunIsRefused) {
  Log log(Core::kM4);
  EXPECT_FALSE(log.meter().Read("processor fault"));
  EXPECT_THROW(log.Block(0x100, {"nop"}).meter().Finish(), Error);
  EXPECT_THROW(log.meter().Read("OBJD-T: 30b5"), Error);
}

}  // namespace
}  // namespace onnxcc
