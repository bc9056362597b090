// What is known to fail is fixed or refused. The requests come from public reports, and are model-labelled.
#include <absl/strings/str_join.h>

#include "common/base/text.h"
#include "tests/unit/common/plan_text.h"
#include "tests/unit/support.h"

namespace wheelfarm {
namespace {

using testing::IsEmpty;
using testing::IsSupersetOf;

v1::PlanResponse Accepted(const std::string& flags) {
  v1::PlanResponse plan = Must(ResolveFlags(flags));
  EXPECT_EQ(CheckNotRefused(plan), absl::OkStatus()) << flags;
  return plan;
}

std::vector<std::string> FixNames(const v1::PlanResponse& plan) {
  std::vector<std::string> names;
  for (const v1::Fix& fix : plan.spec().fixes()) names.push_back(fix.name());
  return names;
}

TEST(KnownFaultsTest, EachFixReachesTheBuildsThatNeedItAndNotTheirNeighbours) {
  const struct {
    const char* fix;
    const char* command;
    std::vector<const char*> with;
    std::vector<const char*> without;
  } cases[] = {
      {"icu-checksum", " 86b85fbf1b251d7a", {"--tf 1.12", "--tf 1.13"}, {"--tf 1.11", "--tf 1.14"}},
      {"python-license", " e76cacdf0bdd265f", {"--tf 1.13"}, {"--tf 1.14"}},
      {"eigen-address", "/mirror/eigen/a0d250e79c79.tar.gz", {"--tf 1.14"}, {"--tf 1.15"}},
      {"zlib-address", "zlib.net/fossils/", {"--tf 2.9", "--tf 2.10.0"}, {"--tf 2.8", "--tf 2.10.1"}},
      {"nccl-fatbinary",
       "third_party/nccl/build_defs.bzl.tpl",
       {"--tf 1.14 --cuda 10.2", "--tf 2.1 --cuda 10.2"},
       {"--tf 2.1 --cuda 10.1", "--tf 2.1 --cuda 10.2 --nccl none", "--tf 2.2 --cuda 10.2"}},
      {"cudnn-switch",
       " --copt=-Wno-error=switch ",
       {"--tf 2.12 --cuda 11.8 --cudnn 8.9", "--tf 2.13 --cuda 12.1"},
       {"--tf 2.12", "--tf 2.14 --cuda 11.8"}},
      {"undefined-version",
       " --host_linkopt=-Wl,--undefined-version ",
       {"--tf 2.15", "--tf 2.15 --compiler clang-17"},
       {"--tf 2.15 --compiler gcc", "--tf 2.16"}},
      // A request that names no version may be given clang 19 too.
      {"upb-offsetof",
       " --copt=-Wno-c2x-extensions ",
       {"--tf 2.16", "--tf 2.19 --compiler clang-19"},
       {"--tf 2.17 --compiler gcc"}},
      {"cuda-crosstool",
       " --host_crosstool_top=@local_config_cuda//crosstool:toolchain ",
       {"--tf 2.21 --caps 8.6", "--tf 2.22 --caps 8.6"},
       {"--tf 2.21", "--tf 2.20 --caps 8.6"}},
      {"api-generator-path", "generator2/generate_api.bzl", {"--tf 2.15"}, {"--tf 2.18"}},
      {"wheel-path", "utils/tf_wheel.bzl", {"--tf 2.17", "--tf 2.19"}, {"--tf 2.16", "--tf 2.20"}},
      {"xxd", " xxd ", {"--tf 2.21"}, {"--tf 2.20"}},
      {"lite-sse4.2", "tensorflow/lite/build_def.bzl", {"--tf 2.15", "--tf 2.15 --isa core2"}, {"--tf 1.15"}},
      {"ruy-avx512", "ruy/platform.h", {"--tf 2.0 --isa skylake-avx512"}, {"--tf 2.2 --isa skylake-avx512"}},
      {"quantized-avx512", "/FixedPoint.h", {"--tf 2.18 --isa cascadelake"}, {"--tf 1.15"}},
  };
  for (const auto& c : cases) {
    for (const char* flags : c.with) {
      const v1::PlanResponse plan = Accepted(flags);
      EXPECT_THAT(FixNames(plan), Contains(c.fix)) << flags;
      EXPECT_THAT(CommandsOf(plan), HasSubstr(c.command)) << flags;
    }
    for (const char* flags : c.without) EXPECT_THAT(FixNames(Accepted(flags)), Not(Contains(c.fix))) << flags;
  }
}

// The toolchain may choose the compiler's version, and a family's wheels differ only in capabilities and CPU features.
TEST(KnownFaultsTest, NoFixOfTheSourceDependsOnTheCompilersVersionOrTheHardware) {
  for (const Era& era : ShippedCatalog().eras) {
    const BuildCondition& condition = era.condition;
    EXPECT_FALSE(condition.compiler_version.has_bounds()) << era.fix.name();
    if (era.fix.edits().empty()) continue;
    EXPECT_FALSE(condition.caps.has_bounds()) << era.fix.name();
    EXPECT_EQ(condition.with_isa + condition.without_isa, "") << era.fix.name();
  }
}

TEST(KnownFaultsTest, TheFetchStepMayReachEveryAddressThatAFixBrings) {
  static const RE2 kHost(R"(https://([^/]+)/)");
  std::vector<std::string> hosts;
  for (const Era& era : ShippedCatalog().eras) {
    for (const v1::Fix::Edit& edit : era.fix.edits()) {
      if (std::string host; RE2::PartialMatch(edit.replace(), kHost, &host)) hosts.push_back(host);
    }
  }
  ASSERT_THAT(hosts, Not(IsEmpty()));
  EXPECT_THAT(ShippedCatalog().FindProject(kDefaultProject)->needs.hosts(), IsSupersetOf(hosts));
}

TEST(KnownFaultsTest, WhatHasNoFixIsRefusedWithARequestThatWorks) {
  const std::pair<const char*, const char*> cases[] = {
      {"--tf 1.12.1", "the tag v1.12.1"},
      {"--tf 1.12 --python 3.7", "protobuf"},
      {"--tf 1.8 --cuda 9.0 --compiler gcc-6", "<tuple>"},
      {"--tf 1.10 --cuda 9.0 --compiler gcc-5.5", "avx512fintrin.h"},
      {"--tf 1.15 --compiler gcc-4.8", "c++14"},
      {"--tf 2.5 --cuda 11.2 --compiler gcc-10.3", "<chrono>"},
      {"--tf 2.8 --cuda 11.5 --compiler gcc-11", "std::function"},
      {"--tf 'tf 2.11.0' --cuda 11.8.0 --cudnn 8.6.0 --python 3.7 --bazel 5.3.0 --compiler 'gcc 7.3.1'",
       "with gcc 7.3"},
      {"--tf 2.12 --compiler gcc-7", "can be gcc 8 to 12"},
      {"--tf 2.14 --compiler clang-17", "clang 17"},
      {"--tf 2.15 --cuda 12.2 --compiler clang-14", "clang 14"},
      {"--tf 2.19 --compiler gcc-13", "gcc 13"},
      {"--tf 2.18 --cuda 11.7", "cuda 11.7"},
      {"--tf 2.19 --cuda 12.0", "cuda 12.0"},
      {"--tf 2.20 --cuda 12.9", "cuda 12.9"},
      {"--tf 2.20 --cuda 12.8 --compiler clang-21", "clang 21"},
      {"--tf 2.21 --cuda 11.8", "nccl"},
      {"--tf 2.21 --cuda 12.0", "cuda 12.0"},
      {"--tf 2.21 --cuda 13.0", "nvshmem"},
      {"--tf 2.21 --cuda 12.9 --feature nvcc=on", "select_k"},
      {"--tf 2.21 --compiler gcc", "takes clang"},
      {"--tf 2.21 --compiler clang-22", "highway"},
      {"--tf 1.6 --isa avx512f", "crashes"},
      {"--tf 1.12 --isa avx512dq", "convolutions"},
      {"--tf 1.13 --isa avx512f", "avx512dq"},
      {"--tf v1.13.0 --isa avx512cd", "avx512f unless"},
      {"--tf 2.16.1 --compiler clang --isa sapphirerapids", "avx512fp16"},
      {"--tf 2.18 --compiler gcc-13 --isa avx512fp16", "avx512fp16"},
      {"--tf 2.6 --feature s3=on", "no switch for s3"},
      {"--tf 2.11 --feature hdfs=on", "no switch for hdfs"},
  };
  for (const auto& [flags, reason] : cases) {
    const v1::PlanResponse plan = Must(ResolveFlags(flags));
    EXPECT_EQ(plan.verdict(), kRefuse) << flags;
    EXPECT_THAT(ReasonsOf(plan), HasSubstr(reason)) << flags;
    Accepted(plan.nearest_flags());
  }
}

TEST(KnownFaultsTest, TheNeighboursOfARefusalAreAccepted) {
  for (const char* flags : {"--tf 1.12.2", "--tf 1.10 --cuda 9.0 --compiler gcc-5.4", "--tf 1.14 --compiler gcc-4.8",
                            "--tf 2.8 --cuda 11.6 --compiler gcc-11", "--tf 2.8 --cuda 11.5 --compiler gcc-10",
                            "--tf 2.20 --cuda 11.8", "--tf 1.13 --isa avx512dq", "--tf 1.14 --isa avx512f",
                            "--tf 2.18 --isa avx512fp16", "--tf 2.5 --feature s3=on", "--tf 2.8 --config noaws"}) {
    Accepted(flags);
  }
}

TEST(KnownFaultsTest, AMachinesCpuLosesOnlyTheFeatureThatDoesNotCompile) {
  const auto isa = [](const std::string& release) {
    return Accepted("--tf " + release + R"( --for 'cpu_features: ["avx2", "avx512f", "avx512dq", "avx512_fp16"]')")
        .spec()
        .isa();
  };
  EXPECT_THAT(isa("2.18"), Contains("avx512fp16"));
  EXPECT_THAT(isa("2.16"), testing::AllOf(Contains("avx512dq"), Not(Contains("avx512fp16"))));
  EXPECT_THAT(isa("1.12"), testing::AllOf(Contains("avx2"), Not(Contains("avx512f"))));
}

TEST(KnownFaultsTest, BazelIsGivenOnlyVersionsThatItsTablesHave) {
  EXPECT_EQ(Accepted("--tf 2.19 --cuda 12.6").spec().recipe().hermetic_cuda_version(), "12.6.2");
  const v1::Recipe recipe = Accepted("--tf 2.21 --cuda 12.9 --cudnn 9.12").spec().recipe();
  EXPECT_EQ(recipe.hermetic_cuda_version(), "12.9.1");
  EXPECT_EQ(recipe.hermetic_cudnn_version(), "9.12.0");
}

TEST(KnownFaultsTest, TheReleaseWhoseSourceWasNotReadAsksItsCheckoutForBazel) {
  const v1::PlanResponse plan = Accepted("--tf 2.22 --python 3.14");
  EXPECT_EQ(plan.verdict(), kAccept);
  EXPECT_EQ(plan.spec().version(), "2.22.1");
  EXPECT_THAT(plan.spec().recipe().bazel_urls(), Not(IsEmpty()));
}

}  // namespace
}  // namespace wheelfarm
