// What an administrator can add to the catalog.
#include "tests/unit/support.h"

namespace wheelfarm {
namespace {

absl::StatusOr<Catalog> CatalogWith(const std::string& text) {
  const TempDirectory directory;
  return Catalog::Load({directory.Write("lab.toml", text)});
}

TEST(CatalogTest, TakesANewReleaseAToolkitAndAGpu) {
  const Catalog catalog = Must(CatalogWith(R"(
      [[release]]
      latest = "2.23.1"
      like = 2.21
      python = [3.10, 3.14]
      cuda = 14.0
      [[cuda]]
      version = 14.0
      caps = [9.0, 13.0]
      newest_gcc = 16
      newest_clang = 22
      driver = "600.1"
      [[layer]]
      part = "cuda"
      version = "14.0.1"
      url = "https://files.lab.test/redistrib_14.0.1.json"
      [[gpu]]
      capability = 13.0
      names = ["R100"])"));
  EXPECT_EQ(Must(ResolveFlags("--tf 2.23")).verdict(), kWarn);
  EXPECT_THAT(
      Must(ResolveFlags("--tf 2.23 --caps R100", catalog)).flags(),
      HasSubstr("--tf 2.23.1 --cuda 14.0 --cudnn 9.12.0 --caps compute_130 --isa sse3 --python 3.14 --bazel 7.7.0"));
  EXPECT_EQ(JobTemplateFor("--tf 2.23 --python 3.10", catalog).spec.python(), "3.10");
}

TEST(CatalogTest, AFixLimitsNumPyBesideTheReleasesOwnLimit) {
  const Catalog catalog = Must(CatalogWith("[[fix]]\nname = 'ours'\npip_constraints = ['numpy<2.3']\nwhy = 'a test'"));
  EXPECT_THAT(JobTemplateFor("--tf 2.22", catalog).spec.pip_constraints(),
              testing::IsSupersetOf({"numpy>=1.26,<2.6", "numpy<2.3"}));
}

TEST(CatalogTest, AForkInheritsItsBasesRulesAndAddsItsOwn) {
  const Catalog catalog = Must(CatalogWith(R"(
      applies_to = "ours"
      [[project]]
      name = "ours"
      like = "tensorflow"
      git = "https://example.org/tf.git"
      [[conflict]]
      flag = "python"
      python = ">=3.9"
      why = "our ops crash on Python {python}")"));
  EXPECT_EQ(JobTemplateFor("--source ours --tf 2.8 --python 3.8", catalog).spec.source().git().url(),
            "https://example.org/tf.git");
  EXPECT_EQ(Must(ResolveFlags("--source ours --tf 2.8 --python 3.9", catalog)).conflicts(0).message(),
            "our ops crash on Python 3.9");
  for (const std::string release : {"2.8", "2.9", "2.10"}) {
    const v1::Request nearest = Must(ResolveFlags("--source ours --python 3.9 --tf " + release, catalog)).nearest();
    EXPECT_EQ(nearest.tf(), release) << "Python changes before the release does";
  }
  EXPECT_EQ(Must(ResolveFlags("--source ours --tf 2.8 --cuda 12.4", catalog)).verdict(), kRefuse);
  EXPECT_EQ(Must(ResolveFlags("--tf 2.8 --python 3.9", catalog)).verdict(), kAccept);
}

TEST(CatalogTest, AMistakeIsNamedWithItsLine) {
  const std::pair<const char*, const char*> cases[] = {
      {"[[release]]\nlatest = '2.22'\nlike = '2.21'", "line 2: latest must have three parts"},
      {"[[release]]\nlatest = '2.22.0'\nlike = '2.99'", "line 3: like must be an earlier series"},
      {"[[release]]\nlatest = '2.22.0'\nlike = ''", "line 3: like must be an earlier series"},
      {"[[release]]\nlatest = '2.22.0'", "python is missing"},
      {"[[release]]\nlatest = '2.22.0'\nlike = '2.21'\npyton = '3.14'", "line 4: unknown key 'pyton'"},
      {"[[conflict]]\nflag = 'cuda'\nwhy = 'x'\ncuda = 'after 12'", "line 4: cuda must be a range"},
      {"[[conflict]]\nflag = 'caps'\nwhy = 'x'\nfeature_on = 'xlaa'", "line 4: feature_on must be"},
      {"applies_to = 'tensorfow'", "applies_to must be the name of a [[project]]"},
      {"[[project]]\nname = 'a'\npackage = 'a'\ngit = 'https://example.org/a'", "no release"},
      {"[[cpu]]\nnames = 'x'\nfeatures = 'avx9'", "'avx9', which is no earlier cpu_feature"},
  };
  for (const auto& [text, says] : cases) EXPECT_THAT(CatalogWith(text).status().ToString(), HasSubstr(says));
}

}  // namespace
}  // namespace wheelfarm
