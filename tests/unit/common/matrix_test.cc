#include "common/matrix/matrix.h"

#include <absl/strings/str_cat.h>

#include "tests/unit/support.h"

namespace wheelfarm {
namespace {

absl::StatusOr<std::vector<MatrixCell>> ParseMatrix(const std::string& text) {
  const TempDirectory directory;
  return ReadMatrix(directory.Write("matrix.toml", text));
}

std::vector<std::string> MatrixTitles(const std::string& text) {
  std::vector<std::string> titles;
  for (const MatrixCell& cell : Must(ParseMatrix(text))) titles.push_back(cell.title);
  return titles;
}

TEST(MatrixTest, ExpandsEveryCombinationAndTitlesItByTheAxesThatVary) {
  EXPECT_THAT(MatrixTitles("tf = [2.10, 2.12]\npython = [3.9, 3.10]\nisa = 'avx2'"),
              ElementsAre("--tf 2.10 --python 3.9", "--tf 2.10 --python 3.10", "--tf 2.12 --python 3.9",
                          "--tf 2.12 --python 3.10"));
}

TEST(MatrixTest, TreatsAPlainListOfARepeatedFlagAsOneValue) {
  const std::vector<MatrixCell> cells =
      Must(ParseMatrix("sample = true\nbazel_flag = ['-a', '-b']\npatch = [['fix.diff'], []]"));
  ASSERT_EQ(cells.size(), 2);
  EXPECT_EQ(cells[0].args, (RequestArgs{{"sample", {"true"}}, {"bazel-flag", {"-a", "-b"}}, {"patch", {"fix.diff"}}}));
  EXPECT_TRUE(cells[1].args.at("patch").empty());
}

TEST(MatrixTest, MatchesAnExclusionByMeaningAndNotBySpelling) {
  EXPECT_THAT(
      MatrixTitles("tf = ['2.10.1', 'v2.12']\npython = [3.10, 'cp311']\n[[exclude]]\ntf = 'r2.10'\npython = 3.11"),
      ElementsAre("--tf 2.10.1 --python 3.10", "--tf v2.12 --python 3.10", "--tf v2.12 --python cp311"));
}

TEST(MatrixTest, DropsGpuFlagsFromCpuCellsAndMergesTheCellsThatBecomeEqual) {
  const std::vector<MatrixCell> cells =
      Must(ParseMatrix("cuda = ['none', 11.2]\ncaps = [7.5, 8.0]\nfeature = ['xla=off,tensorrt=on']"));
  ASSERT_EQ(cells.size(), 3);
  EXPECT_EQ(cells[0].args, (RequestArgs{{"cuda", {"none"}}, {"feature", {"xla=off"}}}));
  EXPECT_EQ(cells[2].title, "--cuda 11.2 --caps 8.0");
}

TEST(MatrixTest, ExplainsEachMistake) {
  const struct {
    const char* text;
    const char* message;
  } cases[] = {
      {"tf = [2.8]\npyton = [3.9]", "line 2: unknown key 'pyton'"},
      {"tf = [2.8.1]", "with text in \"quotes\""},
      {"tf = []", "empty list"},
      {"tf = [[2.8, 2.9]]", "takes one value to a cell"},
      {"tf = 2.10\n[[exclude]]\ntf = '2.10.1'", "line 3: tf is '2.10.1' in an exclusion, and in no cell"},
      {"tf = 2.8\n[[exclude]]", "excludes every cell"},
  };
  for (const auto& c : cases) {
    const absl::Status status = ParseMatrix(c.text).status();
    EXPECT_TRUE(absl::IsInvalidArgument(status)) << c.text;
    EXPECT_THAT(status.ToString(), HasSubstr(c.message));
  }
}

TEST(MatrixTest, RefusesTooManyCellsWithoutExpandingThem) {
  std::string list;
  for (int i = 0; i < 100; ++i) absl::StrAppend(&list, i, ",");
  std::string text;
  for (const char* key : {"tf", "cuda", "cudnn", "python", "bazel", "glibc"})
    absl::StrAppend(&text, key, " = [", list, "]\n");
  const absl::Status status = ParseMatrix(text).status();
  EXPECT_TRUE(absl::IsFailedPrecondition(status));
  EXPECT_THAT(status.ToString(), HasSubstr("limit of 1,000"));
}

}  // namespace
}  // namespace wheelfarm
