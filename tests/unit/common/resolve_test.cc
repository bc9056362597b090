// Verdicts on requests. The reported ones come from public accounts of building by hand, and are model-labelled.
#include <absl/strings/str_join.h>

#include <random>

#include "common/base/text.h"
#include "tests/unit/common/plan_text.h"
#include "tests/unit/support.h"

namespace wheelfarm {
namespace {

using testing::AllOf;
using testing::IsSupersetOf;
using testing::Pair;

std::map<std::string, std::string> Variables(const v1::PlanResponse& plan) {
  return {plan.environment().begin(), plan.environment().end()};
}

TEST(ResolveTest, ReportedRequestsThatCannotWorkAreRefusedForEveryReason) {
  const std::pair<const char*, std::vector<const char*>> cases[] = {
      {"--tf 2.4.1 --compiler gcc-11", {"gcc 5 to 10"}},
      {"--tf r2.19 --cuda 12.8.0", {"cuda 12.8"}},
      {"--tf r1.5 --bazel 0.10.0", {"bazel 0.10.0"}},
      {"--tf 1.7.0 --cuda 9.1 --compiler 'gcc 6.4'", {"<tuple>"}},
      {"--tf 2.6.0 --python 3.10", {"python 3.10"}},
      {"--tf 2.16.0-rc0 --python 3.13", {"python 3.13"}},
      {"--tf 2.17.0 --cuda 12.6 --bazel 7.3.2 --compiler 'gcc 14.2.1'", {"--bazel can be 6.5.0", "gcc 12 to 13"}},
      {"--tf r1.4 --cuda 9.1 --cudnn 7.0.5 --python 3.6.3 --bazel 0.8.1 --compiler 'gcc 7.2.1'", {"gcc 4.8 to 6"}},
      {"--tf 1.10 --cuda 9.0 --cudnn 7.1.2 --python 3.6 --bazel 0.15 --compiler 'gcc 4.8' --caps 8.6",
       {"capability 8.6 (first in cuda 11.1)"}},
      {"--tf 1.14 --cuda 10.1 --python 3.6.5 --bazel 0.26.1 --compiler 'gcc 7.4.0' --caps 10.1",
       {"capability 10.1 (that is the cuda version", "bazel 0.26.1"}},
      {"--tf 2.11 --cuda 11.2 --cudnn 8.1 --python 3.10 --caps 3.0 --isa 'No AVX'",
       {"capability 3.0 (last in cuda 10.2)"}},
      {"--tf 2.18.0 --python 3.13", {"--python can be 3.9 to 3.12"}},
      {"--tf 2.0.0 --cuda 10.0 --cudnn 7.6.4 --python 3.8 --bazel 0.26.1 --compiler 'gcc 7.4.0'", {"python 3.8"}},
      {"--tf 1.15.4 --cuda 10.2 --cudnn 8.0.4 --python 3.7.9 --bazel 0.26.1 --compiler 'gcc 8.4.0'", {"cudnn 8.0.4"}},
      {"--tf tf2.12 --cuda CUDA11.2 --cudnn cuDNN8.1 --python 3.8 --bazel 5.3 --compiler 'gcc 9.4'",
       {"--cuda can be 11.3 to 12.9"}},
  };
  for (const auto& [flags, reasons] : cases) {
    const v1::PlanResponse plan = Must(ResolveFlags(flags));
    EXPECT_EQ(plan.verdict(), kRefuse) << flags;
    for (const char* reason : reasons) EXPECT_THAT(ReasonsOf(plan), HasSubstr(reason)) << flags;
    EXPECT_NE(Must(ResolveFlags(plan.nearest_flags())).verdict(), kRefuse) << plan.nearest_flags();
  }
}

TEST(ResolveTest, ReportedBuildsOffTheTestedTableGetAWarningOnly) {
  const std::pair<const char*, const char*> cases[] = {
      {"--tf 1.13.1 --cuda 10.0 --python 3.6.4 --bazel 0.21 --compiler 'gcc 7.4.0' --caps 3.0", "capability below 3.5"},
      {"--tf 2.10.0 --cuda 11.7 --cudnn 8 --python 3.10 --caps 5.2-8.7 --isa AVX2", "cuda 11.2, not 11.7"},
      {"--tf 2.4.1 --cuda 11.1 --cudnn 8.0.5 --python 3.6 --caps 6.1 --isa 'No AVX'", "cuda 11.0, not 11.1"},
      {"--tf 1.12.0 --cuda 10.0 --cudnn 7.3.1 --compiler 'gcc 7'", "cuda 9.0, not 10.0"},
      {"--tf v2.12.0 --cuda CUDA11.8 --cudnn CUDNN8.7 --isa 'No AVX'", "cudnn 8.6, not 8.7"},
  };
  for (const auto& [flags, warning] : cases) {
    const v1::PlanResponse plan = Must(ResolveFlags(flags));
    EXPECT_EQ(plan.verdict(), kWarn) << flags;
    EXPECT_THAT(ReasonsOf(plan), HasSubstr(warning)) << flags;
  }
}

TEST(ResolveTest, WhatIsLeftOpenIsChosenToWork) {
  const std::pair<const char*, const char*> cases[] = {
      {"--tf 2.15 --caps 'RTX 4090'",
       "--tf 2.15.1 --cuda 12.2 --cudnn 8.9 --caps compute_89 --isa sse3 --python 3.11 --bazel 6.1.0 --compiler clang"},
      {"--tf 2.4 --caps 8.6", "--cuda 11.1 "},
      {"--tf 2.10 --caps H100", "--cuda 11.8 "},
      {"--tf 2.20 --caps 'RTX 5090'", "--cuda 12.8 --cudnn 9.7.0 "},
      {"--tf 2.8 --cuda 11.2", "--caps sm_35,sm_50,sm_60,sm_70,sm_75,compute_80 "},
      {"--tf 1.13 --caps 3.0", "--feature xla=off"},
      {"--tf 2.8 --compiler gcc-11 --caps 7.5", "--cuda 11.6 "},
  };
  for (const auto& [flags, chosen] : cases) EXPECT_THAT(Must(ResolveFlags(flags)).flags(), HasSubstr(chosen)) << flags;
  EXPECT_EQ(JobTemplateFor("--tf 2.15").needs.compiler_versions(), ">=16,<=18");
  EXPECT_EQ(Must(ResolveFlags("--tf 2.19 --cuda 12.7")).conflicts(0).valid(), "11.8 or 12.1 to 12.6");
  EXPECT_EQ(JobTemplateFor("--tf 2.20 --caps 12.0").needs.compiler_versions(), "20");
  EXPECT_EQ(JobTemplateFor("--tf 2.8 --caps 7.5 --isa avx512vnni").needs.compiler_versions(), ">=8,<=10");
}

TEST(ResolveTest, TheNearestRequestGivesUpWhatIsEasiestToChange) {
  const std::pair<const char*, const char*> cases[] = {
      {"--tf 2.17 --bazel 7 --isa AVX2", "--tf 2.17 --isa AVX2 --bazel 6.5.0"},
      {"--tf 2.15 --python 3.8", "--tf 2.15 --python 3.9"},
      {"--tf 2.8 --cuda 11.2 --caps 'RTX 4090'", "--tf 2.8 --cuda 11.8 --caps 'RTX 4090'"},
      {"--tf 2.15 --caps 'RTX 5090'", "--tf 2.20.0 --cuda 12.8 --caps 'RTX 5090'"},
      {"--tf 2.8.9", "--tf 2.8.4"},
      {"--tf 1.15.1", "--tf 1.15.5"},
      {"--tf 4.0", "--tf 2.22.1"},
      {"--tf 1.13 --caps 3.0 --feature xla=on", "--tf 1.13 --cuda 10.0 --caps 3.0"},
  };
  for (const auto& [flags, nearest] : cases) EXPECT_EQ(Must(ResolveFlags(flags)).nearest_flags(), nearest) << flags;
}

TEST(ResolveTest, PatchesLiftTheSourcesLimitsAndNeverThoseOfNvccOrTheDriver) {
  const std::string patched = "--tf 2.8 --patch a --toolchain-patch b ";
  EXPECT_EQ(Must(ResolveFlags(patched + "--cuda 12.4 --cudnn 9 --python 3.12 --bazel 6")).verdict(), kWarn);
  for (const char* flags :
       {"--cuda 11.2 --compiler gcc-12", "--cuda 11.2 --caps 9.0", R"(--cuda 12.4 --for 'gpu_driver: "470.42"')"}) {
    const v1::PlanResponse plan = Must(ResolveFlags(patched + flags));
    ASSERT_EQ(plan.conflicts_size(), 1) << flags;
    EXPECT_FALSE(plan.conflicts(0).patchable());
  }
}

TEST(ResolveTest, OneSpecServesAllTheMachines) {
  const std::string machines =
      R"( --for 'cpu_features: ["avx2", "fma", "avx512f"] gpus { capability: "8.6" } gpu_driver: "550.54.14" glibc: "2.35" python: "3.10.12"')"
      R"( --for 'cpu_features: ["avx", "fpu", "aes"] gpus { name: "Tesla T4" } gpu_driver: "520.61.05" glibc: "2.27" python: "3.10"')";
  EXPECT_THAT(Must(ResolveFlags("--tf 2.15" + machines)).flags(),
              AllOf(HasSubstr("--cuda 11.8 --cudnn 8.9 --caps sm_75,compute_86 --isa avx --python 3.10 "),
                    HasSubstr("--glibc 2.27")));
  EXPECT_THAT(ReasonsOf(Must(ResolveFlags("--tf 2.15 --cuda 12.2 --isa avx2" + machines))),
              AllOf(HasSubstr("needs driver 525.60.13"), HasSubstr("lacks avx2")));
  EXPECT_THAT(ReasonsOf(Must(ResolveFlags("--tf 2.15" + machines + R"( --for 'python: "3.11"')"))),
              HasSubstr("python 3.10 and 3.11"));
  EXPECT_THAT(ReasonsOf(Must(ResolveFlags(R"(--tf 2.12 --cuda 11.8 --for 'gpu_driver: "470.42.01"')"))),
              HasSubstr("but not its ptx"));
  EXPECT_EQ(JobTemplateFor("--tf 2.15 --cuda none" + machines).spec.cuda(), "");
}

TEST(ReferenceBuildTest, ATwoOldGpusAndNativeFlagsOnAnUnreleasedCommit) {
  const v1::PlanResponse plan = Must(ResolveFlags(
      "--tf 2.8.0 --ref master --python 3.8 --cuda 11.5 --cudnn 8 --caps 'GTX 850M, GTX 1060' --isa -march=native"));
  EXPECT_EQ(plan.verdict(), kWarn);
  EXPECT_EQ(plan.spec().bazel(), "4.2.1");
  EXPECT_THAT(Variables(plan),
              IsSupersetOf({Pair("TF_CUDA_COMPUTE_CAPABILITIES", "sm_50,sm_61,compute_61"), Pair("TF_CUDA_CLANG", "0"),
                            Pair("TF_NEED_TENSORRT", "0"), Pair("TF_DOWNLOAD_CLANG", "0")}));
  EXPECT_THAT(CommandsOf(plan),
              AllOf(HasSubstr(" --copt=-mavx2 "), HasSubstr(" --copt=-mfma "), Not(HasSubstr("native"))));
}

TEST(ReferenceBuildTest, BAnOldReleaseOnANewSystemNeedsPatches) {
  const std::string flags = "--tf 1.15.5 --python 3.12 --cuda 12.9 --caps '7.5, 8.0, 8.6, 8.9, 9.0, 10.0, 10.3, 12.0'";
  EXPECT_THAT(CheckNotRefused(Must(ResolveFlags(flags))).ToString(),
              AllOf(HasSubstr("Python 3.12"), HasSubstr("CUDA 12.9"), HasSubstr("--patch to the source can lift")));
  const v1::PlanResponse plan =
      Must(ResolveFlags(flags + " --patch tf.diff --toolchain-patch cuda.diff --pip 'numpy<2' "
                                "--pip 'keras-preprocessing @ git+https://example.org/kp.git'"));
  EXPECT_EQ(plan.verdict(), kWarn);
  EXPECT_EQ(plan.spec().bazel(), "0.26.1");
  EXPECT_EQ(plan.needs().glibc_versions(), "");
  EXPECT_EQ(plan.needs().compiler_versions(), ">=4.8,<=14");
  EXPECT_THAT(plan.spec().pip_constraints(), ElementsAre("protobuf<3.21"));
  EXPECT_EQ(Variables(plan)["TF_CUDA_COMPUTE_CAPABILITIES"], "7.5,8.0,8.6,8.9,9.0,10.0,10.3,12.0");
  EXPECT_THAT(CommandsOf(plan),
              AllOf(HasSubstr("patch_toolchain.sh"), HasSubstr("apply_patch.sh"),
                    HasSubstr("keras-applications keras-preprocessing @ git+https://example.org/kp.git numpy<2 ")));
}

TEST(ReferenceBuildTest, CASourceOlderThanTheCatalogAToolkitOlderThanTheGpuAndADriverOlderThanBoth) {
  const v1::PlanResponse plan =
      Must(ResolveFlags("--tf 0.10 --ref master --python 2.7 --cuda 7.5 --cudnn 5.1 --caps 6.1"));
  EXPECT_THAT(ReasonsOf(plan), AllOf(HasSubstr("older than any release"),
                                     HasSubstr("cuda 7.5 cannot compile for compute capability 6.1")));
  EXPECT_EQ(plan.nearest_flags(), "--tf 1.4.1 --cuda 8.0 --cudnn 5.1 --caps 6.1 --python 2.7");
  EXPECT_THAT(ReasonsOf(Must(ResolveFlags(R"(--tf 1.4 --for 'gpus { capability: "6.1" } gpu_driver: "361.42"')"))),
              HasSubstr("has driver 361.42, and cuda 8.0 needs driver 367.48"));
}

TEST(ReferenceBuildTest, DACpuBuildWithFeaturesOffAndNotForAMac) {
  const std::string flags = "--tf 1.4 --isa native --feature jemalloc=off,gcp=off,hdfs=off,xla=off";
  const v1::PlanResponse plan = Must(ResolveFlags(flags));
  EXPECT_EQ(plan.verdict(), kAccept);
  EXPECT_THAT(plan.spec().isa(), IsSupersetOf({"sse4.1", "sse4.2", "avx", "avx2", "fma"}));
  EXPECT_THAT(Variables(plan),
              IsSupersetOf({Pair("TF_NEED_JEMALLOC", "0"), Pair("TF_NEED_GCP", "0"), Pair("TF_NEED_HDFS", "0"),
                            Pair("TF_ENABLE_XLA", "0"), Pair("TF_NEED_CUDA", "0")}));
  EXPECT_THAT(ReasonsOf(Must(ResolveFlags(flags + R"( --for 'platform: "darwin-x86_64"')"))),
              HasSubstr("only linux x86-64 is built"));
  EXPECT_THAT(ResolveFlags("--tf 2.15 --isa neon").status().ToString(), HasSubstr("only Linux x86-64 is built"));
}

TEST(ReferenceBuildTest, EEveryPromptIsAnsweredAndEveryFeatureSwitches) {
  const std::string flags =
      R"(--tf 1.8.0 --cuda 9.2 --cudnn 7.1.4 --nccl 2.2.12 --bazel 0.13.1 --isa native --config mkl,monolithic --python 2.7 )"
      R"(--for 'gpus { name: "GeForce 840M" } gpu_driver: "396.26"')";
  const v1::PlanResponse plan = Must(ResolveFlags(flags));
  EXPECT_EQ(plan.verdict(), kWarn);
  EXPECT_THAT(Variables(plan), IsSupersetOf({Pair("TF_CUDA_COMPUTE_CAPABILITIES", "5.0"), Pair("TF_CUDNN_VERSION", "7"),
                                             Pair("TF_NCCL_VERSION", "2"), Pair("NCCL_INSTALL_PATH", "<nccl>"),
                                             Pair("TF_NEED_OPENCL_SYCL", "0")}));
  EXPECT_THAT(CommandsOf(plan),
              AllOf(HasSubstr("--config=mkl --config=monolithic"), HasSubstr("--remote_http_cache="),
                    HasSubstr("libcuda.so.1"), Not(HasSubstr("--repo_env")), Not(HasSubstr("--remote_download"))));
  for (const std::string name : {"JEMALLOC", "GCP", "HDFS", "S3", "KAFKA", "XLA", "GDR", "VERBS", "MPI", "TENSORRT"}) {
    for (const char* value : {"0", "1"}) {
      EXPECT_EQ(Variables(Must(ResolveFlags(absl::StrCat(flags, " --feature ", name, "=",
                                                         value))))[(name == "XLA" ? "TF_ENABLE_" : "TF_NEED_") + name],
                value)
          << name;
    }
  }
}

TEST(ResolvePropertyTest, EveryTestedCombinationIsAccepted) {
  for (const Project& project : ShippedCatalog().projects) {
    for (const Release& release : project.releases) {
      const std::string cpu =
          absl::StrCat("--source ", project.name, " --tf ", release.latest, " --bazel ", release.bazel, " --compiler ",
                       release.compiler, "-", release.compiler_version);
      const std::string gpu = absl::StrCat(cpu, " --cuda ", release.cuda, " --cudnn '", release.cudnn, "'");
      for (const std::string& python : release.pythons) {
        for (const std::string& flags : {cpu, gpu}) {
          const v1::PlanResponse plan = Must(ResolveFlags(absl::StrCat(flags, " --python ", python)));
          // Nobody publishes a Python 3.3.
          EXPECT_EQ(plan.verdict(), python == "3.3" ? kRefuse : kAccept)
              << flags << " " << python << ": " << ReasonsOf(plan);
        }
      }
    }
  }
}

std::string RandomFlags(std::mt19937& random) {
  const Catalog& catalog = ShippedCatalog();
  const auto any = [&](const std::vector<std::string>& values) { return values[random() % values.size()]; };
  const auto& releases = catalog.FindProject(kDefaultProject)->releases;
  std::string flags = "--tf " + (random() % 20 == 0 ? any({"0.12", "2.8.9", "2.30", "2.8.0"})
                                                    : releases[random() % releases.size()].latest);
  const auto maybe = [&](unsigned percent, const char* flag, const std::string& value) {
    if (random() % 100 < percent) absl::StrAppend(&flags, " --", flag, " '", value, "'");
  };
  maybe(35, "cuda", random() % 8 == 0 ? any({"11", "12", "12.7"}) : any(catalog.versions.at("cuda")));
  maybe(20, "cudnn", any({"5.1", "6", "7", "7.6.5", "8", "8.1", "8.9", "9", "9.8", "10"}));
  maybe(45, "caps",
        any({"3.0", "3.5,6.1", "7.5+PTX,8.6", "5.2-8.7", "RTX 4090", "3.0,9.0", "10.1", "12.0", "2.0", "7.0-12.1"}));
  maybe(30, "python", any(catalog.versions.at("python")));
  maybe(15, "bazel", any({"0.13", "0.26.1", "3", "4", "5.3", "6.5.0", "7"}));
  maybe(25, "compiler", any({"gcc", "clang", "gcc-4.8", "gcc 7.4", "gcc-10.3", "gcc-14", "clang-14", "clang-18"}));
  maybe(30, "isa", any({"No AVX", "avx2 fma", "native", "x86-64-v4", "sapphirerapids"}));
  maybe(20, "feature", any({"xla=on", "xla=off", "tensorrt", "nccl=off", "jemalloc", "gcp=off", "mpi", "nvcc"}));
  maybe(5, "nccl", "2.2");
  maybe(15, "config", any({"mkl", "numa", "v1", "ours", "nohdfs"}));
  maybe(10, "patch", "a");
  maybe(10, "ref", any({"main", std::string(40, 'a')}));
  maybe(10, "pip", "numpy<2");
  maybe(10, "bazel-flag", "--copt=-O3");
  maybe(
      20, "for",
      any({R"(gpus { capability: "6.1" } gpu_driver: "361.42")", R"(python: "3.12" glibc: "2.31" cpu_features: "avx")",
           R"(platform: "windows")", R"(gpus { capability: "8.6" } gpu_driver: "470.57")"}));
  maybe(5, "for", R"(python: "3.7")");
  return flags;
}

TEST(ResolvePropertyTest, EverySuggestionWorksAndEverySpecComesBackFromItsFlags) {
  std::mt19937 random(3);
  std::map<std::string, int> verdicts;
  for (int i = 0; i < 1500; ++i) {
    const std::string flags = RandomFlags(random);
    absl::StatusOr<v1::PlanResponse> plan = ResolveFlags(flags);
    if (!plan.ok()) {
      EXPECT_THAT(plan.status().ToString(), HasSubstr("both on and off")) << flags;
      continue;
    }
    ++verdicts[plan->verdict()];
    if (plan->verdict() == kRefuse) {
      const std::string nearest = plan->nearest_flags();
      plan = ResolveFlags(nearest);
      ASSERT_EQ(plan.ok() ? CheckNotRefused(*plan) : plan.status(), absl::OkStatus()) << flags << "\n" << nearest;
    }
    ASSERT_EQ(Must(ResolveFlags(plan->flags())).spec().DebugString(), plan->spec().DebugString()) << flags << "\n"
                                                                                                  << plan->flags();
  }
  EXPECT_THAT(verdicts, testing::AllOf(testing::SizeIs(3), testing::Each(Pair(testing::_, testing::Gt(100)))));
}

}  // namespace
}  // namespace wheelfarm
