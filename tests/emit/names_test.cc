#include "emit/names.h"

#include <gtest/gtest.h>

namespace onnxcc {
namespace {

TEST(Names, AnyTextBecomesAnIdentifier) {
  EXPECT_EQ(Identifier("/encoder/layer.0//Conv:1"), "encoder_layer_0_Conv_1");
  EXPECT_EQ(Identifier("3x3"), "n3x3");
  EXPECT_EQ(Identifier("__"), "n");
}

TEST(Names, ALongNameIsCutAtAWord) {
  EXPECT_EQ(LastWords("model/encoder/layers.11/self_attention/query_projection/weight"),
            "self_attention/query_projection/weight");
}

TEST(Names, ATableAvoidsKeywordsAndRepeats) {
  NameTable names;
  EXPECT_EQ(names.Add("Logits"), "logits");
  EXPECT_EQ(names.Add("logits"), "logits_1");
  EXPECT_EQ(names.Add("float"), "float_");
  EXPECT_EQ(names.Add("size_t"), "size_t_");
  EXPECT_EQ(names.Add("weights_bytes"), "weights_bytes_");
}

TEST(Names, TextCannotLeaveItsComment) {
  EXPECT_EQ(Comment("a */ b /* c\n\\"), "/* a * / b / * c__ */\n");
  EXPECT_EQ(Comment("deep", 4), "    /* deep */\n");
}

TEST(Names, TextCannotLeaveItsString) {
  EXPECT_EQ(StringLiteral("a\"b\\*?\n"), R"("a\042b\134\052\077\012")");
  EXPECT_EQ(ShortStringLiteral(std::string(5000, 'a')), '"' + std::string(3900, 'a') + "...\"");
}

}  // namespace
}  // namespace onnxcc
