#include "common/recipe/plan.h"

#include <absl/strings/strip.h>

#include "common/base/text.h"
#include "tests/unit/support.h"

namespace wheelfarm {
namespace {

using testing::AllOf;
using testing::IsSupersetOf;
using testing::Key;
using testing::Pair;

BuildPlan PlanFor(const std::string& flags, const char* checkout = nullptr) {
  const v1::Spec spec = JobTemplateFor(flags).spec;
  ResolvedToolchain toolchain = ResolvedToolchain::Unknown(spec);
  toolchain.cache_url = "http://relay";
  if (checkout != nullptr) toolchain.checkout = Checkout::Parse(checkout);
  return MakeBuildPlan(spec, toolchain);
}

// Returns the command of the last step with that name.
std::string CommandOf(const BuildPlan& plan, const std::string& name) {
  std::string command;
  for (const BuildStep& step : plan.steps) {
    if (step.name == name) command = ShellCommand(step.argv);
  }
  return command;
}

TEST(PlanTest, PassesCpuFlagsAsCoptInEveryEra) {
  for (const Release& release : ShippedCatalog().FindProject(kDefaultProject)->releases) {
    const BuildPlan plan = PlanFor("--isa avx2,fma --tf " + release.latest);
    EXPECT_THAT(CommandOf(plan, "build"),
                AllOf(HasSubstr(" --copt=-mavx2 --copt=-mfma "), Not(HasSubstr("--config=opt"))));
    EXPECT_THAT(plan.environment.at("CC_OPT_FLAGS"), Not(HasSubstr("native")));
  }
}

TEST(PlanTest, AnOldPythonGetsAPipThatStillRunsOnItAndAVirtualenvThatDownloadsNothing) {
  EXPECT_EQ(PipUpgradeRequirement("2.7"), "pip>=20.3,<21");
  EXPECT_EQ(PipUpgradeRequirement("3.4"), "pip");
  EXPECT_EQ(PipUpgradeRequirement("3.10"), "pip>=20.3");
  EXPECT_THAT(VenvCommand({.venv_module = "virtualenv"}), Contains("--no-download"));
}

TEST(PlanTest, OnlyPipAndTheFetchMayDownload) {
  std::vector<std::string> downloading;
  for (const BuildStep& step : PlanFor("--tf 2.8 --patch a").steps) {
    if (step.network != NetworkPolicy::kNoNetwork) downloading.push_back(step.name);
  }
  EXPECT_THAT(downloading, ElementsAre("python", "fetch"));
}

TEST(PlanTest, OldReleasesGetDottedCapabilitiesTheDriversStubAndTheFlagsThatTheirBazelKnows) {
  const BuildPlan plan = PlanFor("--tf 1.8 --caps 5.0,6.1");
  EXPECT_EQ(plan.environment.at("TF_CUDA_COMPUTE_CAPABILITIES"), "5.0,6.1");
  EXPECT_THAT(plan.environment.at("LD_LIBRARY_PATH"), testing::StartsWith("/build/stubs:"));
  EXPECT_THAT(CommandOf(plan, "build"),
              HasSubstr("--remote_http_cache=http://relay --remote_timeout=3600 --experimental_remote_spawn_cache"));
  EXPECT_THAT(CommandOf(plan, "build"), Not(HasSubstr("--repo_env")));
  EXPECT_EQ(CommandOf(plan, "package"), "bazel-bin/tensorflow/tools/pip_package/build_pip_package /out");
  EXPECT_FALSE(PlanFor("--tf 1.4").cached);
  EXPECT_THAT(PlanFor("--tf 1.14 --caps 5.0").environment, Not(Contains(Key("LD_LIBRARY_PATH"))));
}

TEST(PlanTest, OnlyTheBuildStepOfBazel4OrLaterWritesAProfile) {
  EXPECT_THAT(CommandOf(PlanFor("--tf 2.8"), "build"), HasSubstr(" --profile=/out/profile.json "));
  EXPECT_THAT(CommandOf(PlanFor("--tf 2.8"), "fetch"), Not(HasSubstr("--profile")));
  EXPECT_THAT(CommandOf(PlanFor("--tf 2.5"), "build"), Not(HasSubstr("--profile")));
}

TEST(PlanTest, AnswersConfigureForAnInstalledCuda) {
  const BuildPlan plan = PlanFor("--tf 2.8 --caps 6.1,8.6 --cudnn 8.1.1");
  EXPECT_THAT(
      plan.environment,
      IsSupersetOf({Pair("TF_NEED_CUDA", "1"), Pair("TF_CUDA_CLANG", "0"), Pair("GCC_HOST_COMPILER_PATH", "<gcc>"),
                    Pair("TF_CUDA_PATHS", "<cuda>,<cudnn>,/usr"), Pair("TF_CUDNN_VERSION", "8"),
                    Pair("TF_NCCL_VERSION", ""), Pair("TF_CUDA_COMPUTE_CAPABILITIES", "sm_61,sm_86,compute_86")}));
  EXPECT_THAT(CommandOf(plan, "build"), HasSubstr("--remote_download_outputs=all"));
}

TEST(PlanTest, InstallsEachErasBuildRequirements) {
  EXPECT_THAT(CommandOf(PlanFor("--tf 1.15"), "python"),
              AllOf(HasSubstr(" numpy "), HasSubstr(" keras-applications keras-preprocessing")));
  EXPECT_THAT(CommandOf(PlanFor("--tf 2.12"), "python"), AllOf(HasSubstr(" packaging "), Not(HasSubstr("mock"))));
  EXPECT_THAT(CommandOf(PlanFor("--tf 2.16"), "python"),
              testing::EndsWith("constraints.txt --only-binary grpcio,h5py,numpy,scipy setuptools wheel"));
  EXPECT_EQ(CommandOf(PlanFor("--tf 2.17"), "python"), "");
}

TEST(PlanTest, SwitchesAFeatureInTheWayOfItsEra) {
  EXPECT_EQ(PlanFor("--tf 1.9 --feature s3=off").environment.at("TF_NEED_S3"), "0");
  EXPECT_EQ(PlanFor("--tf 1.11 --feature s3=off").environment.at("TF_NEED_AWS"), "0");
  EXPECT_THAT(CommandOf(PlanFor("--tf 2.4 --feature s3=off"), "build"), HasSubstr("--define=no_aws_support=true"));
  EXPECT_THAT(CommandOf(PlanFor("--tf 2.17 --caps 8.6"), "build"), HasSubstr("--repo_env=TF_NEED_TENSORRT=0"));
  EXPECT_THAT(CommandOf(PlanFor("--tf 2.17 --feature tensorrt"), "build"), HasSubstr("--repo_env=TF_NEED_TENSORRT=1"));
  EXPECT_THAT(CommandOf(PlanFor("--tf 2.19 --caps 8.6 --compiler gcc"), "build"), HasSubstr("--repo_env=CUDA_NVCC=1"));
}

TEST(PlanTest, PinsHermeticVersionsAfterTheLastConfig) {
  const BuildPlan plan = PlanFor("--tf 2.20 --caps 8.9 --python 3.10 --feature nvcc --config mkl");
  const std::string build = CommandOf(plan, "build");
  const std::string tail = build.substr(build.rfind("--config="));
  for (const char* word :
       {"--config=cuda_wheel", "=HERMETIC_CUDA_VERSION=12.5.1", "=HERMETIC_CUDNN_VERSION=9.3.0",
        "=HERMETIC_CUDA_COMPUTE_CAPABILITIES=sm_89,compute_89", "=HERMETIC_PYTHON_VERSION=3.10", "pip_package:wheel"}) {
    EXPECT_THAT(tail, HasSubstr(word));
  }
  EXPECT_THAT(build, HasSubstr("=ML_WHEEL_TYPE=release"));
  EXPECT_THAT(plan.environment, Not(Contains(Key("LOCAL_CUDA_PATH"))));
  EXPECT_THAT(PlanFor("--tf 2.18 --cuda 12.0 --patch a").environment, Contains(Key("LOCAL_CUDA_PATH")));
}

TEST(PlanTest, APatchedToolchainsCudaIsUsedInPlaceOfADownload) {
  EXPECT_THAT(PlanFor("--tf 2.19 --caps 8.6 --toolchain-patch a").environment,
              IsSupersetOf({Key("LOCAL_CUDA_PATH"), Key("LOCAL_CUDNN_PATH")}));
}

TEST(PlanTest, TheCheckoutBeatsTheCatalog) {
  EXPECT_THAT(CommandOf(PlanFor("--tf 2.16 --ref main", "packaging targets: wheel\n"), "build"),
              testing::EndsWith(":wheel"));
  EXPECT_THAT(CommandOf(PlanFor("--tf 2.17", "packaging targets: build_pip_package\n"), "package"),
              HasSubstr("build_pip_package"));
  EXPECT_THAT(CommandOf(PlanFor("--tf 2.20", "configs: clang_local cuda\n"), "build"),
              HasSubstr("--config=clang_local"));
  EXPECT_THAT(CommandOf(PlanFor("--tf 2.20", "configs: cuda\n"), "build"), Not(HasSubstr("clang_local")));
}

// configure copies its variables into a bazelrc, where a line break or a quote would start something else.
TEST(PlanTest, TextFromARequestIsRefusedOrStaysOneWordOfACommandAndReachesNoBazelrc) {
  const google::protobuf::Descriptor& fields = *v1::Request::descriptor();
  int accepted = 0;
  for (int index = 0; index < fields.field_count(); ++index) {
    const google::protobuf::FieldDescriptor* field = fields.field(index);
    if (field->type() != google::protobuf::FieldDescriptor::TYPE_STRING) continue;
    for (const char* start : {"", "2.15", "8.6", "gcc", "six;", "--copt=", "https://git.test/a"}) {
      for (const char* rest : {"\nbuild --pwned", "\" --pwned \"", "$(pwned)", "';pwned;'", "/../pwned"}) {
        v1::Request request = RequestOf("--tf 2.15 --caps 8.6");
        const std::string text = absl::StrCat(start, rest);
        field->is_repeated() ? v1::Request::GetReflection()->AddString(&request, field, text)
                             : v1::Request::GetReflection()->SetString(&request, field, text);
        const absl::StatusOr<v1::PlanResponse> plan =
            ResolveRequest(request, ShippedCatalog(), [](const fs::path&) { return ""; });
        if (!plan.ok() || plan->verdict() == kRefuse) continue;
        ++accepted;
        for (const auto& [name, value] : plan->environment())
          EXPECT_THAT(name + value, Not(HasSubstr("pwned"))) << text;
        EXPECT_THAT(plan->variant(), Not(HasSubstr("pwned"))) << text;
        for (const v1::PlannedStep& step : plan->steps()) {
          for (int word = 1; word < step.argv_size(); ++word) {
            if (!absl::StrContains(step.argv(word), "pwned")) continue;
            EXPECT_TRUE(step.argv(word - 1) != "-c" && absl::EndsWith(step.argv(word), absl::StripPrefix(rest, "\n")))
                << field->name() << ": " << step.argv(word);
          }
        }
      }
    }
  }
  EXPECT_GE(accepted, 5);
}

}  // namespace
}  // namespace wheelfarm
