#include "common/spec/tree_archive.h"

#include "tests/unit/support.h"

namespace wheelfarm {
namespace {

TEST(DigestTreeTest, ATreesDigestFollowsItsContentsAlone) {
  const TempDirectory directory;
  directory.Write("one/a", "same");
  fs::permissions(directory.Write("two/a", "same"), fs::perms::owner_read | fs::perms::owner_write);
  fs::last_write_time(directory / "two/a", fs::file_time_type());
  directory.Write("two/.tf_configure.bazelrc", "left by a build by hand");
  const std::string digest = Must(DigestTree(directory / "one"));
  EXPECT_EQ(Must(DigestTree(directory / "two")), digest);
  fs::permissions(directory / "two/a", fs::perms::owner_all);
  EXPECT_NE(Must(DigestTree(directory / "two")), digest);
  EXPECT_TRUE(absl::IsInvalidArgument(DigestTree(directory / "none").status()));
}

}  // namespace
}  // namespace wheelfarm
