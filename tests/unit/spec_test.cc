#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <re2/re2.h>

#include <random>
#include <set>

#include "common/spec/identity.h"
#include "common/spec/version.h"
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

TEST(ResolveTest, CompletesARequestFromTheCatalog) {
  const Order order = Must(OrderFor("tf: '2.8' caps: '8.6, 6.1' isa: 'avx'"));
  EXPECT_EQ(order.spec.version(), "2.8.4");
  EXPECT_EQ(order.spec.source().git().tag(), "v2.8.4");
  EXPECT_EQ(order.spec.cuda(), "11.2");
  EXPECT_EQ(order.spec.python(), "3.10");
  EXPECT_EQ(order.spec.bazel(), "4.2.1");
  EXPECT_THAT(order.spec.caps(), ElementsAre("sm_61", "compute_86"));
  EXPECT_THAT(order.spec.isa(), ElementsAre("avx", "popcnt", "sse3", "sse4.1", "sse4.2", "ssse3", "xsave"));
  EXPECT_THAT(order.variant, testing::StartsWith("cu112.sm61.sm86.avx.h"));
  EXPECT_EQ(order.needs.newest_compiler(), 10);
}

TEST(ResolveTest, EqualMeaningsGiveOneId) {
  const std::string id = Must(OrderFor("tf: '2.15' caps: '7.5,8.6' isa: 'avx2,fma'")).spec_id;
  for (const char* spelling :
       {"tf: 'v2.15.1' cuda: 'CUDA 12.2.2' caps: 'sm_86;SM_75' isa: '-mfma -mavx2' python: '3.11.4'",
        "tf: ' r2.15 ' caps: 'compute_86 75 7.5' isa: 'SSE4_2 AVX AVX2 FMA' bazel: '6' compiler: 'Clang'",
        "tf: 'tf2.15' caps: '7.5, 8.6+PTX' isa: 'fma,avx2,'"}) {
    EXPECT_EQ(Must(OrderFor(spelling)).spec_id, id) << spelling;
  }
}

TEST(ResolveTest, SpecsShareAFileNameOnlyIfTheyAreEqual) {
  std::mt19937 random(2);
  const std::vector<std::vector<std::string>> choices = {{"tf: '2.8.1'", "tf: '2.8.2'"},
                                                         {"", "caps: '7.5'", "caps: '7.5,8.6'", "caps: '7.5+PTX,8.6'",
                                                          "caps: '5.0,5.2,6.0,7.0,8.6'", "caps: '5.0,5.2,6.1,7.0,8.6'"},
                                                         {"", "isa: 'avx2'", "isa: 'avx2 fma'"},
                                                         {"python: '3.9'", "python: '3.10'"},
                                                         {"bazel: '4.2.1'", "bazel: '4.2.3'"},
                                                         {"", "compiler: 'gcc-9'", "compiler: 'clang'"},
                                                         {"", "toolchain: 'old'"}};
  std::set<std::string> requests;
  std::set<std::string> names;
  for (int i = 0; i < 300; ++i) {
    std::string request;
    for (const auto& choice : choices) absl::StrAppend(&request, choice[random() % choice.size()], " ");
    const Order order = Must(OrderFor(request));
    requests.insert(request);
    names.insert(absl::StrCat(order.spec.version(), "+", order.variant, "-", order.spec.python()));
  }
  EXPECT_EQ(names.size(), requests.size());
}

TEST(ResolveTest, TheLongestLabelIsShortAndInPipsNormalForm) {
  const auto name = [](std::string* out, const auto& feature) { *out += feature.first; };
  const std::string variant = Must(OrderFor("sample: true caps: '10.0 10.3 11.0 12.0' isa: '" +
                                            absl::StrJoin(ShippedCatalog().cpu_features, " ", name) + "'"))
                                  .variant;
  EXPECT_TRUE(RE2::FullMatch(variant, R"([a-z][a-z0-9]*(\.[a-z][a-z0-9]*)*)")) << variant;
  EXPECT_LT(variant.size(), 120U);
}

TEST(ResolveTest, AcceptsEveryReleaseWithItsTestedVersions) {
  for (const Release& release : ShippedCatalog().ProjectToBuild(false)->releases) {
    for (const std::string& python : release.pythons) {
      const std::string request = absl::StrCat("tf: '", release.latest, "' caps: '6.1' python: '", python, "'");
      EXPECT_EQ(OrderFor(request).status(), absl::OkStatus()) << request;
    }
  }
}

TEST(ResolveTest, ARefusalListsEveryConflict) {
  const absl::Status status = OrderFor("tf: '2.8' python: '3.12' bazel: '7' caps: '9.0' compiler: 'gcc 12'").status();
  EXPECT_EQ(status.code(), absl::StatusCode::kFailedPrecondition);
  for (const char* conflict : {"Python 3.12", "Bazel 7", "capability 9.0", "gcc 12"}) {
    EXPECT_THAT(status.ToString(), HasSubstr(conflict));
  }
}

TEST(ResolveTest, WhatCannotBeReadIsBadUsage) {
  for (const std::string request :
       {"", "tf: '2'", "tf: '2.08'", "tf: '2.8; rm'", "sample: true caps: '8'", "sample: true isa: 'native'",
        "sample: true cuda: 'none' caps: '8.6'", "sample: true toolchain: '../x'", "sample: true compiler: 'icc'"}) {
    EXPECT_EQ(OrderFor(request).status().code(), absl::StatusCode::kInvalidArgument) << request;
  }
}

// Stored jobs and wheels are found by id, so this text must never change.
TEST(SpecIdTest, CoversTheSetFieldsByName) {
  const auto spec =
      Proto<v1::Spec>("package: 'p' caps: ['a', 'bc'] source { git { tag: 'v1' } } recipe { named_caps: true }");
  EXPECT_EQ(SpecId(spec),
            Sha256Hex("package=1:p;source={git={tag=2:v1;};};caps=1:a;caps=2:bc;recipe={named_caps=4:true;};"));
}

}  // namespace
}  // namespace wheelfarm
