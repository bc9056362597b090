#include "cli/request/request_reader.h"

#include "cli/request/user_files.h"
#include "tests/unit/support.h"

namespace wheelfarm {
namespace {

class RequestReaderTest : public testing::Test {
 protected:
  absl::StatusOr<v1::Request> Read(const RequestArgs& args) const { return RequestReader(directory.path()).Read(args); }

  // Saves `text` as a file, and reads it as the value of `flag`.
  absl::StatusOr<v1::Request> ReadFileFlag(const std::string& flag, const std::string& text) const {
    directory.Write("file", text);
    return Read({{flag, {"file"}}});
  }

  const TempDirectory directory;
};

TEST_F(RequestReaderTest, JoinsTheValuesOfAListButNotOfARepeatedFlag) {
  const v1::Request request = Must(Read({{"isa", {"avx2", "fma"}}, {"config", {"mkl", "dbg"}}, {"sample", {"true"}}}));
  EXPECT_EQ(request.isa(), "avx2 fma");
  EXPECT_THAT(request.config(), ElementsAre("mkl", "dbg"));
  EXPECT_TRUE(request.sample());
}

TEST_F(RequestReaderTest, IdentifiesAPatchByItsContentHoweverItWasSaved) {
  const std::string patch = "--- a/file\n+++ b/file\n@@ -1 +1 @@\n-old\n+new\n";
  const std::string crlf = absl::StrReplaceAll(patch, {{"\n", "\r\n"}});
  std::string utf16 = "\xff\xfe";
  for (const char c : crlf) utf16 += {c, '\0'};
  const auto digest = [&](const std::string& text) { return Must(ReadFileFlag("patch", text)).patch(0).sha256(); };
  for (const std::string& saved : {"\xef\xbb\xbf" + crlf, utf16, patch + "\n\n"})
    EXPECT_EQ(digest(saved), digest(patch));
  EXPECT_NE(digest(absl::StrReplaceAll(patch, {{"new", "newer"}})), digest(patch));
}

TEST_F(RequestReaderTest, RejectsAPatchThatIsMissingCutShortOrNoDiff) {
  const std::pair<absl::Status, const char*> cases[] = {
      {Read({{"patch", {"missing"}}}).status(), "No such file"},
      {ReadFileFlag("patch", "--- a/f\n+++ b/f\n@@ -1 +1 @@\n-old\n+new").status(), "end it with a line break"},
      {ReadFileFlag("patch", "<html>a page about the patch</html>").status(), "not a unified diff"},
  };
  for (const auto& [status, message] : cases) {
    EXPECT_TRUE(absl::IsInvalidArgument(status)) << status;
    EXPECT_THAT(status.ToString(), HasSubstr(message));
  }
}

TEST_F(RequestReaderTest, ExpandsARequirementsFileIntoItsLines) {
  const v1::Request request =
      Must(ReadFileFlag("pip", "\xef\xbb\xbf# ours\r\nMock\r\n\r\nnumpy < 2  # for the C API\r\n"));
  EXPECT_THAT(request.pip(), ElementsAre("mock", "numpy<2"));
  EXPECT_THAT(ReadFileFlag("pip", "mock\n-e .\n").status().ToString(), HasSubstr("line 2"));
}

TEST_F(RequestReaderTest, TakesVersionsFromALocalTreeUnlessTheyAreGiven) {
  EXPECT_THAT(Read({{"source", {"."}}}).status().ToString(), HasSubstr("has no ./configure"));
  directory.Write("configure", "");
  directory.Write(".bazelversion", "4.2.1\n");
  directory.Write("tensorflow/core/public/version.h",
                  "#define TF_MAJOR_VERSION 2\n#define TF_MINOR_VERSION 8\n#define TF_PATCH_VERSION 1\n");
  const v1::Request request = Must(Read({{"source", {"."}}}));
  EXPECT_EQ(request.tf(), "2.8.1");
  EXPECT_EQ(request.bazel(), "4.2.1");
  EXPECT_TRUE(IsSha256Hex(request.tree_sha256()));
  EXPECT_EQ(Must(Read({{"source", {"."}}, {"tf", {"2.9"}}})).tf(), "2.9");
  directory.Write("tensorflow/tf_version.bzl", "TF_VERSION = \"2.20.0\"\n");
  EXPECT_EQ(Must(Read({{"source", {"."}}})).tf(), "2.20.0");
}

TEST(CheckWheelFileTest, RejectsAFileThatIsMissingOrNoWheel) {
  const TempDirectory directory;
  EXPECT_THAT(CheckWheelFile(directory / "missing.whl").ToString(), HasSubstr("name a .whl file"));
  EXPECT_THAT(CheckWheelFile(directory.Write("page.whl", "<html>")).ToString(), HasSubstr("name a whole .whl file"));
}

}  // namespace
}  // namespace wheelfarm
