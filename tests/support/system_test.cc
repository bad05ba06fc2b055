#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/resource.h>

#include <csignal>
#include <filesystem>

#include "support/error.h"
#include "support/files.h"
#include "support/process.h"
#include "support/runtime_files.h"

namespace onnxcc {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

class ReplaceFilesTest : public ::testing::Test {
 protected:
  ReplaceFilesTest() { ReplaceFiles({{source_, "old source"}}); }
  int64_t FileCount() const { return std::distance(fs::directory_iterator(source_.parent_path()), {}); }

  TemporaryFolder folder_;
  fs::path source_ = folder_.path() / "it's \"é\"" / "m.c";
  fs::path header_ = source_.parent_path() / "m.h";
};

TEST_F(ReplaceFilesTest, ReplacesAllAndLeavesNothingElse) {
  ReplaceFiles({{source_, "source"}, {header_, "header"}});
  EXPECT_EQ(ReadFile(source_), "source");
  EXPECT_EQ(ReadFile(header_), "header");
  EXPECT_EQ(FileCount(), 2);
}

TEST_F(ReplaceFilesTest, KeepsTheEarlierFilesIfOneCannotBeWritten) {
  fs::create_directory(header_);
  EXPECT_THROW(ReplaceFiles({{source_, "source"}, {header_, "header"}}), Error);
  EXPECT_EQ(ReadFile(source_), "old source");
  EXPECT_EQ(FileCount(), 2);
}

TEST_F(ReplaceFilesTest, KeepsTheEarlierFilesIfSpaceRunsOut) {
  std::signal(SIGXFSZ, SIG_IGN);
  rlimit earlier{};
  getrlimit(RLIMIT_FSIZE, &earlier);
  const rlimit small{100, earlier.rlim_max};
  setrlimit(RLIMIT_FSIZE, &small);
  EXPECT_THROW(ReplaceFiles({{source_, "source"}, {header_, std::string(200, 'h')}}), Error);
  setrlimit(RLIMIT_FSIZE, &earlier);
  EXPECT_EQ(ReadFile(source_), "old source");
  EXPECT_EQ(FileCount(), 1);
}

TEST(ReadFileTest, NamesTheFileAndTheReason) {
  EXPECT_THAT([] { ReadFile("gone.onnx"); }, ThrowsMessage<Error>(HasSubstr("gone.onnx: No such file")));
  EXPECT_THAT([] { ReadFile("."); }, ThrowsMessage<Error>(HasSubstr("directory")));
}

TEST(ProcessTest, SplitsAtSpacesOutsideQuotes) {
  EXPECT_THAT(SplitCommand(" cc  -I\"my files\" '' \"it's\""), ElementsAre("cc", "-Imy files", "", "it's"));
  EXPECT_THROW(SplitCommand("cc 'open"), Error);
}

TEST(ProcessTest, PassesArgumentsAsTheyAre) {
  EXPECT_EQ(RunTool({"echo", "$HOME; 'a  b' *"}), "$HOME; 'a  b' *\n");
}

TEST(ProcessTest, ReportsFailures) {
  EXPECT_EQ(RunProcess({"false"}).status, 1);
  EXPECT_THAT([] { RunTool({"false"}); }, ThrowsMessage<Error>(HasSubstr("failed with status 1")));
  EXPECT_THAT([] { RunTool({"no-such-program"}); }, ThrowsMessage<Error>(HasSubstr("cannot find")));
}

TEST(RuntimeFileTest, HoldsTheText) { EXPECT_THAT(RuntimeFile("board/board.h"), HasSubstr("board_clock")); }

}  // namespace
}  // namespace onnxcc
