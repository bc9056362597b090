// Where the parts of a plan's toolchain come from.
#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>

#include <random>

#include "common/resolver/resolve.h"
#include "common/spec/cache_keys.h"
#include "common/spec/identity.h"
#include "common/spec/toolchain_parts.h"
#include "coordinator/scheduler/policy/toolchain_match.h"
#include "tests/unit/support.h"

namespace wheelfarm {
namespace {

using testing::IsEmpty;
using testing::Pair;

std::map<std::string, std::string> OriginsIn(const v1::PlanResponse& plan) {
  std::map<std::string, std::string> origins;
  for (const v1::PlannedPart& part : plan.parts())
    origins[part.part()] = absl::StrCat(part.version(), " from ", part.origin());
  return origins;
}

std::vector<std::string> ToSupply(const v1::PlanResponse& plan) {
  std::vector<std::string> parts;
  for (const v1::PlannedPart& part : plan.parts()) {
    if (part.must_be_supplied()) parts.push_back(part.part());
  }
  return parts;
}

// Returns whether a worker with nothing installed could put the plan's toolchain together.
bool BareWorkerCan(const v1::PlanResponse& plan, const std::string& origins = "'download', 'image', 'conda'") {
  v1::Job job;
  *job.mutable_spec() = plan.spec();
  *job.mutable_needs() = plan.needs();
  return MatchToolchain(job, Proto<v1::Worker>("toolchains { name: 'host' } origins: [" + origins + "]"), {})
      .supply.has_value();
}

v1::PlanResponse PlanWith(const FarmInventory& inventory, const v1::Request& request,
                          PlanDetail detail = PlanDetail::kFull) {
  return Must(ResolveWithInventory(
      inventory, request, ShippedCatalog(), [](const fs::path&) { return Sha256Hex("tree"); }, detail));
}

std::string RootOf(const std::string& flags) { return Must(ResolveFlags(flags)).needs().supply().root().name(); }

TEST(SupplyTest, EveryTestedRowHasAnOriginForEachPart) {
  int rows = 0;
  for (const Release& release : ShippedCatalog().FindProject(kDefaultProject)->releases) {
    for (const std::string& python : release.pythons) {
      for (const std::string& cuda : {std::string("none"), release.cuda}) {
        const std::string flags = absl::StrCat("--tf ", release.latest, " --python ", python, " --cuda ", cuda);
        const v1::PlanResponse plan = Must(ResolveFlags(flags));
        // Nobody publishes a Python 3.3.
        ASSERT_EQ(plan.verdict() == kRefuse, python == "3.3") << flags;
        if (python == "3.3") continue;
        const std::map<std::string, std::string> origins = OriginsIn(plan);
        for (const RequiredPart& wanted : RequiredParts(plan.spec(), plan.needs()))
          EXPECT_TRUE(origins.contains(wanted.part)) << flags;
        EXPECT_EQ(origins.contains("cudnn"), cuda != "none") << flags;
        EXPECT_THAT(ToSupply(plan), IsEmpty()) << flags;
        EXPECT_TRUE(BareWorkerCan(plan)) << flags;
        ++rows;
      }
    }
  }
  EXPECT_GT(rows, 250);
}

TEST(SupplyTest, EachReleasesDefaultsGetItsTestedCompilerOnTheOldestGlibc) {
  for (const Release& release : ShippedCatalog().FindProject(kDefaultProject)->releases) {
    for (const std::string& cuda : {std::string("none"), release.cuda}) {
      const std::string flags = "--tf " + release.latest + " --cuda " + cuda;
      const v1::PlanResponse plan = Must(ResolveFlags(flags));
      EXPECT_THAT(OriginsIn(plan)[release.compiler], testing::StartsWith(VersionPrefix(release.compiler_version, 1)))
          << flags;
      EXPECT_EQ(RootOf(flags), VersionAtLeast(release.latest, "2.9") ? "almalinux-8" : "manylinux2014") << flags;
    }
  }
}

TEST(SupplyTest, AFarmWithoutMicromambaCanBuildEachReleasesDefaultsAndHearsWhatItLoses) {
  const FarmInventory without{.has_micromamba = false};
  for (const Release& release : ShippedCatalog().FindProject(kDefaultProject)->releases) {
    for (const std::string& cuda : {std::string("none"), release.cuda}) {
      const std::string flags = "--tf " + release.latest + " --cuda " + cuda;
      EXPECT_TRUE(BareWorkerCan(PlanWith(without, RequestOf(flags)), "'download', 'image'")) << flags;
    }
  }
  EXPECT_THAT(PlanWith(without, RequestOf("--tf 2.19")).notes(), Contains(HasSubstr("would be almalinux-8")));
}

TEST(SupplyTest, AnAcceptedToolchainIsObtainableAndSoIsThatOfANearestRequest) {
  const Catalog& catalog = ShippedCatalog();
  const std::vector<Release>& releases = catalog.FindProject(kDefaultProject)->releases;
  const std::vector<std::string> glibcs = {"", "", "2.12", "2.17", "2.23", "2.27", "2.28", "2.31", "2.35", "2.39"};
  std::mt19937 random(14);
  const auto any_of = [&](const auto& values) { return values[random() % values.size()]; };
  std::map<std::string, int> verdicts;
  for (int round = 0; round < 300; ++round) {
    const Release release = any_of(releases);
    std::string flags = absl::StrCat("--tf ", release.latest, " --python ",
                                     any_of(random() % 4 == 0 ? catalog.versions.at("python") : release.pythons));
    if (random() % 4 != 0) flags += " --caps " + Capability{any_of(catalog.gpus).capability}.Dotted();
    const std::string glibc = any_of(glibcs);
    if (!glibc.empty()) flags += random() % 2 == 0 ? " --glibc " + glibc : " --for 'glibc: \"" + glibc + "\"'";
    SCOPED_TRACE(flags);
    v1::PlanResponse plan = Must(ResolveFlags(flags));
    ++verdicts[plan.verdict()];
    if (plan.verdict() == kRefuse) {
      ASSERT_TRUE(plan.has_nearest());
      plan = PlanWith({}, plan.nearest());
      ASSERT_NE(plan.verdict(), kRefuse) << plan.conflicts(0).message();
    } else {
      EXPECT_EQ(plan.spec().glibc(), glibc);
      EXPECT_EQ(PlanWith({}, RequestOf(flags), PlanDetail::kForJobTemplate).verdict(), plan.verdict());
    }
    EXPECT_THAT(ToSupply(plan), IsEmpty());
    EXPECT_TRUE(BareWorkerCan(plan));
    const RootDefinition* root = catalog.FindRoot(plan.needs().supply().root().name());
    ASSERT_NE(root, nullptr);
    EXPECT_TRUE(VersionAtLeast(plan.spec().glibc(), root->offers.at("glibc").front()));
  }
  EXPECT_GT(verdicts[kAccept] + verdicts[kWarn], 80);
  EXPECT_GT(verdicts[kRefuse], 80);
}

TEST(SupplyTest, TheReferenceBuildsNameTheirParts) {
  const v1::PlanResponse a = Must(ResolveFlags(
      "--tf 2.8.0 --python 3.8 --cuda 11.5 --cudnn 8 --caps 5.0,6.1 --isa avx2,fma --toolchain ubuntu-20.04"));
  EXPECT_THAT(OriginsIn(a),
              testing::IsSupersetOf({Pair("bazel", HasSubstr("4.2.1/bazel-4.2.1-linux-x86_64")),
                                     Pair("cuda", HasSubstr("redistrib_11.5.2.json")),
                                     Pair("root", HasSubstr("ubuntu:20.04")), Pair("python", HasSubstr("the root"))}));
  const v1::PlanResponse b = Must(ResolveFlags(
      "--tf 1.15.5 --python 3.12 --cuda 12.9 --caps 7.5,12.0 --patch p --toolchain-patch t --toolchain ubuntu-24.04"));
  EXPECT_THAT(OriginsIn(b), testing::IsSupersetOf({Pair("bazel", HasSubstr("0.26.1")),
                                                   Pair("cuda", HasSubstr("redistrib_12.9.1.json")),
                                                   Pair("python", HasSubstr("the root"))}));
  const v1::PlanResponse c = Must(ResolveFlags("--tf 1.4 --python 2.7 --cuda 8.0 --cudnn 5.1 --caps 6.1"));
  EXPECT_THAT(OriginsIn(c),
              testing::IsSupersetOf({Pair("bazel", HasSubstr("0.5.4-installer")), Pair("cudnn", HasSubstr("v5.1")),
                                     Pair("root", HasSubstr("manylinux2014"))}));
  const v1::PlanResponse d =
      Must(ResolveFlags("--tf 1.8 --isa avx2,fma --feature jemalloc=off,gcp=off,hdfs=off,xla=off"));
  for (const v1::PlanResponse* plan : {&a, &b, &c, &d}) {
    EXPECT_THAT(ToSupply(*plan), IsEmpty()) << plan->flags();
    EXPECT_TRUE(BareWorkerCan(*plan)) << plan->flags();
  }
  for (const std::string python : {"2.7", "3.5", "3.6"}) {
    const v1::PlanResponse e = Must(
        ResolveFlags("--tf 1.8.0 --cuda 9.2 --cudnn 7.1.4 --nccl 2.2.12 --bazel 0.13.1 --caps 5.0 --python " + python));
    EXPECT_THAT(OriginsIn(e), testing::IsSupersetOf({Pair("cuda", HasSubstr("cuda_9.2.148")),
                                                     Pair("cudnn", HasSubstr("v7.1.4/cudnn-9.2")),
                                                     Pair("nccl", HasSubstr("parts folder as nccl-2.2.12"))}));
    EXPECT_THAT(ToSupply(e), ElementsAre("nccl"));
    EXPECT_FALSE(BareWorkerCan(e));
  }
}

TEST(SupplyTest, ACompilerThatARootLacksIsALayerThatRunsOnItsGlibc) {
  const v1::PlanResponse blackwell = Must(ResolveFlags("--tf 2.20 --caps 'RTX 5090' --glibc 2.28"));
  const v1::Layer* clang = FindLayer(blackwell.needs().supply(), "clang");
  ASSERT_NE(clang, nullptr);
  EXPECT_THAT(clang->origins(0).conda().packages(), ElementsAre("clang-20=20", "lld=20", "__glibc=2.28"));
  EXPECT_THAT(OriginsIn(Must(ResolveFlags("--tf 2.20 --compiler gcc-15")))["gcc"], HasSubstr("15 from conda-forge"));
  EXPECT_THAT(OriginsIn(Must(ResolveFlags("--tf 2.15 --toolchain ubuntu-22.04")))["clang"], HasSubstr("16 from conda"));
}

TEST(SupplyTest, ARootsOwnGccAndTheNewAbiAreGivenUpOnlyForTheGlibc) {
  EXPECT_EQ(RootOf("--tf 2.8 --compiler gcc-12"), "almalinux-8");
  EXPECT_EQ(RootOf("--tf 2.8 --compiler gcc-12 --glibc 2.17"), "manylinux2014");
  EXPECT_EQ(RootOf("--tf 2.10 --glibc 2.17"), "manylinux2014-old-abi");
  EXPECT_EQ(RootOf("--tf 2.8 --cuda 12.9 --caps 8.6 --compiler gcc-9 --patch p"), "almalinux-8");
}

TEST(SupplyTest, AnUnavailablePartIsRefusedWithTheNearestRequest) {
  const std::array<const char*, 3> cases[] = {
      {"--tf 2.19 --glibc 2.17", "has a glibc <=2.17 (--glibc can be 2.28 or later)", "--tf 2.16.2 --glibc 2.17"},
      {"--tf 2.8 --glibc 2.12", "has a glibc <=2.12", "--tf 2.8 --glibc 2.17"},
      {"--tf 2.20 --caps 12.0 --glibc 2.17", "has a glibc <=2.17", "--tf 2.20 --cuda 12.8 --caps 12.0 --glibc 2.28"},
      {"--tf 1.8 --python 3.3", "as python-3.3, or name a --toolchain that has it (--python can be 2.7 or 3.4 to 3.6)",
       "--tf 1.8 --python 3.4"},
      {"--tf 1.8 --cuda 9.1 --cudnn 7.6", "cuDNN 7.6 for CUDA 9.1", "--tf 1.8 --cuda 9.1 --cudnn 7"},
      {"--tf 2.19 --toolchain ubuntu-16.04", "toolchain 'ubuntu-16.04' has no clang", "--tf 2.19"},
  };
  for (const auto& [flags, reason, nearest] : cases) {
    const v1::PlanResponse plan = Must(ResolveFlags(flags));
    EXPECT_THAT(CheckNotRefused(plan).ToString(), HasSubstr(reason));
    EXPECT_EQ(plan.nearest_flags(), nearest);
  }
}

TEST(SupplyTest, APartsFolderOrANamedToolchainSuppliesWhatHasNoOrigin) {
  const auto verdict_with = [](const std::string& entry, const std::string& flags) {
    return PlanWith({.supplied = {Proto<v1::Layer>(entry)}}, RequestOf(flags)).verdict();
  };
  EXPECT_EQ(verdict_with("part: 'python' version: '3.3.7'", "--tf 1.8 --python 3.3"), kAccept);
  EXPECT_EQ(verdict_with("part: 'cudnn' version: '7.6' cuda: '9.1'", "--tf 1.8 --cuda 9.1 --cudnn 7.6"), kWarn);
  EXPECT_EQ(verdict_with("part: 'cudnn' version: '7.6' cuda: '9.0'", "--tf 1.8 --cuda 9.1 --cudnn 7.6"), kRefuse);
  for (const std::string name : {"ours", "ubuntu-16.04"})
    EXPECT_THAT(ToSupply(Must(ResolveFlags("--tf 1.8 --python 3.3 --toolchain " + name))), Contains("python"));
}

TEST(SupplyTest, ACudnnHasTheSpecsMinorVersionAndIsTheRootsOnlyWithItsCuda) {
  const std::string image = "--tf 2.16 --toolchain tensorflow-2.16 ";
  EXPECT_EQ(OriginsIn(Must(ResolveFlags(image + "--cuda 12.3")))["cudnn"], "8.9 from the root");
  EXPECT_THAT(OriginsIn(Must(ResolveFlags(image + "--cuda 12.2")))["cudnn"], HasSubstr("8.9.7.29_cuda12"));
  EXPECT_THAT(OriginsIn(Must(ResolveFlags("--tf 2.8 --cuda 11.2")))["cudnn"], HasSubstr("v8.1.1.33"));
}

TEST(SupplyTest, ALabsEntriesComeFirstAndOnlyANamedRootIsPartOfTheSpec) {
  const TempDirectory directory;
  const Catalog lab = Must(Catalog::Load({directory.Write("lab.toml", R"(
      [[toolchain]]
      name = "ubuntu-18.04"
      like = "ubuntu-18.04"
      image = "docker://images.lab.test/ubuntu:18.04"
      [[layer]]
      part = "bazel"
      versions = ">=1"
      url = "http://files.lab.test/{version}")")}));
  EXPECT_THAT(OriginsIn(Must(ResolveFlags("--tf 2.8", lab))),
              testing::IsSupersetOf({Pair("root", HasSubstr("image images.lab.test/")),
                                     Pair("bazel", HasSubstr("files.lab.test/4.2.1"))}));
  EXPECT_EQ(JobTemplateFor("--tf 2.8", lab).spec_id, JobTemplateFor("--tf 2.8").spec_id);
  EXPECT_NE(JobTemplateFor("--tf 2.8 --toolchain ubuntu-18.04", lab).spec_id,
            JobTemplateFor("--tf 2.8 --toolchain ubuntu-18.04").spec_id);
}

TEST(SupplyTest, WhatABuildDownloadedIsSharedOnlyWithBuildsOfTheSameCode) {
  const auto keys = [](const std::string& flags) {
    return FetchCacheKeys(JobTemplateFor("--tf 2.19 --caps 8.6 " + flags).spec, "2.35");
  };
  EXPECT_EQ(keys("").own, keys("--isa avx2 --caps 7.5").own);
  EXPECT_TRUE(keys("").may_write_related);
  EXPECT_NE(FetchCacheKeys(JobTemplateFor("--tf 2.19 --caps 8.6").spec, "2.31").related, keys("").related);
  for (const char* flags : {"--patch p", "--bazel-flag=--copt=-g", "--pip six", "--toolchain-patch t"}) {
    EXPECT_NE(keys(flags).own, keys("").own) << flags;
    EXPECT_EQ(keys(flags).related, keys("").related) << flags;
    EXPECT_FALSE(keys(flags).may_write_related) << flags;
  }
}

}  // namespace
}  // namespace wheelfarm
