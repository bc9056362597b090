#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <re2/re2.h>

#include <random>
#include <set>

#include "common/catalog/version.h"
#include "common/spec/identity.h"
#include "common/spec/job_kind.h"
#include "common/spec/label.h"
#include "tests/unit/support.h"

namespace wheelfarm {
namespace {

TEST(VersionTest, ComparesPartByPart) {
  EXPECT_GT(CompareVersions("2.10", "2.9.3"), 0);
  EXPECT_EQ(CompareVersions("4", "4.2.3"), 0);
  EXPECT_TRUE(VersionMatches("3.11.2", "3.11"));
  EXPECT_FALSE(VersionMatches("3.11.2", "3.1"));
  EXPECT_FALSE(VersionMatches("", ""));
}

TEST(VersionRangeTest, ContainsAVersionOnlyIfAllThatItMayMeanIsInside) {
  const auto contains = [](const char* range, const char* version) {
    return VersionRange::Parse(range).value().Contains(version);
  };
  EXPECT_TRUE(contains(">=1.13, <2.10", "2.9.3"));
  EXPECT_FALSE(contains(">=1.13,<2.10", "2.10.0"));
  EXPECT_TRUE(contains("<=2.3", "2.3.4"));
  EXPECT_FALSE(contains("2.1", "2.10"));
  EXPECT_FALSE(contains(">=8.8", "8") || contains("<8.8", "8"));
  EXPECT_EQ(VersionRange::Parse("~2"), std::nullopt);
}

TEST(VariantTest, NamesTheToolkitTheCapabilitiesAndTheLeadingCpuFeatures) {
  EXPECT_THAT(JobTemplateFor("--tf 2.8 --caps 8.6,6.1 --isa avx").variant,
              testing::StartsWith("cu112.sm61.sm86.avx.h"));
}

TEST(VariantTest, SpecsShareAFileNameOnlyIfTheyAreEqual) {
  std::mt19937 random(2);
  const std::vector<std::vector<std::string>> choices = {
      {"--tf 2.8.1", "--tf 2.8.2"},
      {"", "--caps 7.5", "--caps 7.5,8.6", "--caps 7.5+PTX,8.6", "--caps 5.0,5.2,6.0,7.0,8.6",
       "--caps 5.0,5.2,6.1,7.0,8.6"},
      {"", "--isa avx2", "--isa avx2,fma"},
      {"--python 3.9", "--python 3.10"},
      {"--bazel 4.2.1", "--bazel 4.2.3"},
      {"", "--compiler gcc-9", "--compiler clang"},
      {"", "--toolchain old", "--glibc 2.27"},
      {"", "--feature xla=off", "--config mkl", "--bazel-flag=--copt=-O3", "--pip mock"},
      {"", "--patch a", "--toolchain-patch a", "--patch a --patch b", "--patch b --patch a"}};
  std::set<std::string> requests;
  std::set<std::string> names;
  for (int i = 0; i < 300; ++i) {
    std::string request;
    for (const auto& choice : choices) absl::StrAppend(&request, choice[random() % choice.size()], " ");
    const JobTemplate job = JobTemplateFor(request);
    requests.insert(request);
    names.insert(absl::StrCat(job.spec.version(), "+", job.variant, "-", job.spec.python()));
  }
  EXPECT_EQ(names.size(), requests.size());
}

TEST(VariantTest, TheLongestLabelIsShortAndInPipsNormalForm) {
  const std::string variant = JobTemplateFor("--sample --caps 10.0,10.3,11.0,12.0 --isa sapphirerapids").variant;
  EXPECT_TRUE(RE2::FullMatch(variant, R"([a-z][a-z0-9]*(\.[a-z][a-z0-9]*)*)")) << variant;
  EXPECT_LT(variant.size(), 120U);
}

TEST(VariantTest, TheCoordinatorsSuffixesAreNotPartOfTheLabel) {
  for (const std::string suffix : {"", ".b2", ".r0a1b2c", ".r0a1b2c.b12"}) {
    EXPECT_EQ(StripLabelSuffix("cpu.bmi2.h0123abcd" + suffix), "cpu.bmi2.h0123abcd");
    EXPECT_THAT(FeaturesInLabel("2.8.0+cpu.fma.sse42.h0123abcd" + suffix, ShippedCatalog()),
                testing::Optional(ElementsAre("fma", "sse4.2")));
  }
  EXPECT_EQ(FeaturesInLabel("2.8.0+cpu.fma", ShippedCatalog()), std::nullopt);
}

TEST(JobKindTest, FollowsFromTheJobsFields) {
  const auto kind_of = [](const std::string& text) { return KindOf(Proto<v1::Job>(text)); };
  const std::string imported = "spec { source { wheel_sha256: 'x' } }";
  EXPECT_EQ(kind_of(""), JobKind::kBuild);
  EXPECT_EQ(kind_of("preflight: true"), JobKind::kPreflight);
  EXPECT_EQ(kind_of(imported), JobKind::kImport);
  EXPECT_EQ(kind_of("gpu_check_of: 'w'"), JobKind::kGpuCheck);
  EXPECT_EQ(kind_of("gpu_check_of: 'w' " + imported), JobKind::kGpuCheck);
}

TEST(JobKindTest, OnlyBuildsAndImportsMakeAWheel) {
  EXPECT_TRUE(MakesWheel(JobKind::kBuild) && MakesWheel(JobKind::kImport));
  EXPECT_FALSE(MakesWheel(JobKind::kPreflight) || MakesWheel(JobKind::kGpuCheck));
}

}  // namespace
}  // namespace wheelfarm
