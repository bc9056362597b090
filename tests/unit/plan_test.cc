#include "common/spec/plan.h"

#include "common/base/text.h"
#include "tests/unit/support.h"
#include "worker/build/build.h"

namespace wheelfarm {
namespace {

using testing::IsSupersetOf;
using testing::Key;
using testing::Pair;

Plan PlanFor(const std::string& request) {
  const v1::Spec spec = Must(OrderFor(request)).spec;
  return MakePlan(spec, {.wheel_directory = "/out",
                         .python = "/py",
                         .gcc = "/gcc",
                         .clang = "/clang",
                         .cuda = "/cuda",
                         .cudnn = "/cudnn",
                         .bazel_version = spec.bazel(),
                         .cache_url = "http://relay"});
}

std::string CommandOf(const Plan& plan, const std::string& name) {
  for (const Step& step : plan.steps) {
    if (step.name == name) return ShellCommand(step.argv);
  }
  return "";
}

TEST(PlanTest, PassesCpuFlagsAsCoptInEveryEra) {
  for (const Release& release : ShippedCatalog().ProjectToBuild(false)->releases) {
    const Plan plan = PlanFor("tf: '" + release.latest + "' isa: 'avx2 fma'");
    EXPECT_THAT(CommandOf(plan, "build"),
                testing::AllOf(HasSubstr(" --copt=-mavx2 --copt=-mfma "), Not(HasSubstr("--config=opt"))));
    EXPECT_THAT(plan.environment.at("CC_OPT_FLAGS"), Not(HasSubstr("native")));
  }
}

TEST(PlanTest, OnlyCloningAndFetchingMayDownload) {
  std::vector<std::string> downloading;
  for (const Step& step : PlanFor("tf: '2.8'").steps) {
    if (step.downloads) downloading.push_back(step.name);
  }
  EXPECT_THAT(downloading, ElementsAre("source", "fetch"));
}

TEST(PlanTest, OldReleasesGetDottedCapabilitiesAndTheFlagsThatTheirBazelKnows) {
  const Plan plan = PlanFor("tf: '1.8' caps: '5.0,6.1'");
  EXPECT_EQ(plan.environment.at("TF_CUDA_COMPUTE_CAPABILITIES"), "5.0,6.1");
  EXPECT_THAT(CommandOf(plan, "build"),
              HasSubstr("--remote_http_cache=http://relay --remote_timeout=3600 --experimental_remote_spawn_cache"));
  EXPECT_THAT(CommandOf(plan, "build"), Not(HasSubstr("--repo_env")));
  EXPECT_EQ(CommandOf(plan, "package"), "bazel-bin/tensorflow/tools/pip_package/build_pip_package /out");
  EXPECT_FALSE(PlanFor("tf: '1.4'").cached);
}

TEST(PlanTest, AnswersConfigureForALocalCuda) {
  const Plan plan = PlanFor("tf: '2.8' caps: '6.1,8.6'");
  EXPECT_THAT(
      plan.environment,
      IsSupersetOf({Pair("TF_NEED_CUDA", "1"), Pair("TF_CUDA_CLANG", "0"), Pair("GCC_HOST_COMPILER_PATH", "/gcc"),
                    Pair("TF_CUDA_PATHS", "/cuda,/cudnn"), Pair("TF_CUDNN_VERSION", "8"), Pair("TF_NCCL_VERSION", ""),
                    Pair("TF_CUDA_COMPUTE_CAPABILITIES", "sm_61,compute_86")}));
  EXPECT_THAT(CommandOf(plan, "build"), HasSubstr("--remote_download_outputs=all"));
}

TEST(PlanTest, PinsHermeticVersionsAfterTheLastConfig) {
  const Plan plan = PlanFor("tf: '2.20' caps: '8.9' python: '3.10'");
  const std::string build = CommandOf(plan, "build");
  const std::string tail = build.substr(build.rfind("--config="));
  for (const char* word : {"--config=cuda_wheel", "=ML_WHEEL_TYPE=release", "=HERMETIC_CUDA_VERSION=12.5.1",
                           "=HERMETIC_CUDNN_VERSION=9.3.0", "=HERMETIC_CUDA_COMPUTE_CAPABILITIES=compute_89",
                           "=HERMETIC_PYTHON_VERSION=3.10", "pip_package:wheel"}) {
    EXPECT_THAT(tail, HasSubstr(word));
  }
  EXPECT_THAT(plan.environment, Not(Contains(Key("LOCAL_CUDA_PATH"))));
}

TEST(ParallelJobsTest, IsLimitedByCoresAndByMemory) {
  const v1::Needs needs = Must(OrderFor("tf: '2.8'")).needs;
  EXPECT_EQ(ParallelJobs(Proto<v1::Machine>("cores: 64 memory_mb: 16000"), needs), 5);
  EXPECT_EQ(ParallelJobs(Proto<v1::Machine>("cores: 4 memory_mb: 64000"), needs), 4);
  EXPECT_EQ(ParallelJobs(Proto<v1::Machine>("cores: 4 memory_mb: 1000"), needs), 1);
}

}  // namespace
}  // namespace wheelfarm
