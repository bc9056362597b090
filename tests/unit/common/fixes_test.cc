#include "tests/unit/support.h"
#include "worker/build/drifted_archives.h"

namespace wheelfarm {
namespace {

std::vector<std::string> FixNamesFor(const std::string& flags) {
  const v1::PlanResponse plan = Must(ResolveFlags(flags));
  std::vector<std::string> names;
  for (const v1::Fix& fix : plan.spec().fixes()) {
    EXPECT_EQ(plan.fixes(std::ssize(names)).name(), fix.name());
    names.push_back(fix.name());
  }
  return names;
}

TEST(FixTest, ALimitOnAPackageIsNamedUnlessTheRequestHasItsOwn) {
  EXPECT_THAT(FixNamesFor("--tf 1.14"), testing::IsSupersetOf({"h5py-2", "gast-0.2", "binary-dependencies"}));
  EXPECT_THAT(JobTemplateFor("--tf 1.12").spec.pip_constraints(), Contains("h5py<3"));
  EXPECT_THAT(FixNamesFor("--tf 1.14 --pip h5py==3.1"), Not(Contains("h5py-2")));
  EXPECT_THAT(JobTemplateFor("--tf 2.17").spec.pip_constraints(), Contains("keras<3.16"));
  EXPECT_THAT(FixNamesFor("--tf 2.12"), Contains("jax-without-jaxlib"));
  EXPECT_THAT(FixNamesFor("--tf 2.12 --isa avx"), Not(Contains("jax-without-jaxlib")));
}

TEST(UntriedReleaseTest, BuildsFromTheNearestSeriesUnlessItsNumberLooksLikeATypo) {
  for (const char* version : {"2.22.3", "2.21.1", "2.23", "2.25.1", "3.0"}) {
    const v1::PlanResponse plan = Must(ResolveFlags(absl::StrCat("--tf ", version)));
    ASSERT_EQ(plan.verdict(), kWarn) << version;
    EXPECT_THAT(plan.warnings(0).message(), HasSubstr("untried"));
    EXPECT_THAT(plan.spec().source().git().tag(), testing::StartsWith(absl::StrCat("v", version)));
    EXPECT_THAT(plan.spec().recipe().bazel_urls(), Contains(HasSubstr("{version}")));
    EXPECT_EQ(Must(ResolveFlags(plan.flags())).spec_id(), plan.spec_id());
  }
  for (const char* version : {"2.80", "2.8.9", "2.22.40", "4.0", "1.16"})
    EXPECT_EQ(Must(ResolveFlags(absl::StrCat("--tf ", version))).verdict(), kRefuse) << version;
  EXPECT_NE(Must(ResolveFlags("--tf 2.23 --python 3.15")).verdict(), kRefuse);
  EXPECT_TRUE(JobTemplateFor("--tf 2.23 --bazel 8.1.0").spec.recipe().bazel_urls().empty());
}

TEST(DriftedArchiveTest, OnlyAnArchiveOfACommitIsMadeAgainAndFromItsOwnHost) {
  const std::string commit(40, 'c');
  const std::string pinned(64, 'b');
  const auto failure = [&](const std::string& name) {
    const std::string path = absl::StrCat("github.com/llvm/llvm-project/archive/", name, ".tar.gz");
    return absl::StrCat("Error in download_and_extract: java.io.IOException: Error downloading [https://mirror.test/",
                        path, ", https://", path, "] to /x/a.tar.gz: Checksum was ", std::string(64, 'a'),
                        " but wanted ", pinned);
  };
  const DriftedArchive drifted = DriftedArchive::Find(failure(commit)).value();
  EXPECT_EQ(drifted.repository, "https://github.com/llvm/llvm-project");
  EXPECT_EQ(drifted.commit, commit);
  EXPECT_EQ(drifted.pinned, pinned);
  EXPECT_EQ(drifted.file, commit + ".tar.gz");
  const auto with = [&](const char* old_text, const std::string& text) {
    return DriftedArchive::Find(absl::StrReplaceAll(failure(commit), {{old_text, text}})).value();
  };
  EXPECT_EQ(with(".tar.gz", ".zip").file, commit + ".zip");
  EXPECT_EQ(with(".tar.gz", "/eigen-c.tar.gz").file, "eigen-c.tar.gz");
  EXPECT_EQ(with("/archive", "/-/archive").repository, drifted.repository);
  EXPECT_FALSE(DriftedArchive::Find(failure("release-62-1")));
  EXPECT_FALSE(DriftedArchive::Find(failure(commit.substr(0, 12))));
}

}  // namespace
}  // namespace wheelfarm
