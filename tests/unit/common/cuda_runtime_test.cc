#include "common/spec/cuda_runtime.h"

#include "common/inspect/compatibility.h"
#include "common/inspect/requirements.h"
#include "tests/unit/support.h"
#include "worker/verify/check_scripts.h"
#include "worker/verify/library_check.h"

namespace wheelfarm {
namespace {

using testing::IsEmpty;

TEST(CudaRuntimeTest, ABuildGetsTheOldestCudnnThatFitsAndThePackagesOfItsOwnToolkit) {
  const std::array<const char*, 4> cases[] = {
      {"--tf 2.8 --caps 8.6", "8.1", "nvidia-cudnn-cu11==8.5.0.96", "nvidia-cuda-runtime-cu11==11.8.89"},
      {"--tf 2.8 --caps 8.6 --cuda 11.6", "8.3", "nvidia-cudnn-cu11==8.5.0.96", "nvidia-cuda-runtime-cu11==11.8.89"},
      {"--tf 2.8 --caps 8.6 --cudnn 8.9", "8.9", "nvidia-cudnn-cu11==8.9.6.50", "nvidia-cuda-runtime-cu11==11.8.89"},
      {"--tf 2.10 --caps 9.0", "8.6", "nvidia-cudnn-cu11==8.6.0.163", "nvidia-cuda-runtime-cu11==11.8.89"},
      {"--tf 2.12 --caps 8.6 --nccl 2.16", "8.6", "nvidia-cudnn-cu11==8.6.0.163", "nvidia-nccl-cu11>=2.16"},
      {"--tf 2.13 --caps 8.6 --cuda 12.1", "8.8", "nvidia-cudnn-cu12==8.8.1.3", "nvidia-cuda-runtime-cu12==12.1.105"},
      {"--tf 2.19 --caps 8.6 --cuda 12.3", "9.3.0", "nvidia-cudnn-cu12==9.3.0.75",
       "nvidia-cuda-runtime-cu12==12.3.101"},
      {"--tf 2.21 --caps 6.1", "9.3.0", "nvidia-cudnn-cu12==9.3.0.75", "nvidia-cuda-runtime-cu12==12.5.82"}};
  for (const auto& [flags, cudnn, cudnn_package, runtime_package] : cases) {
    const v1::Spec spec = JobTemplateFor(flags).spec;
    EXPECT_EQ(spec.cudnn(), cudnn) << flags;
    EXPECT_EQ(spec.pip_extra(), "and-cuda") << flags;
    EXPECT_THAT(spec.cuda_runtime().packages(), testing::IsSupersetOf({cudnn_package, runtime_package})) << flags;
  }
}

TEST(CudaRuntimeTest, WithoutPackagesThePlanSaysWhatTheMachineMustHave) {
  const v1::PlanResponse plan = Must(ResolveFlags("--tf 2.3 --caps 7.5"));
  EXPECT_THAT(plan.spec().cuda_runtime().packages(), IsEmpty());
  EXPECT_EQ(plan.spec().pip_extra(), "");
  EXPECT_THAT(plan.notes(), Contains(HasSubstr("must have CUDA 10.1 and cuDNN 7.6 or a later 7.x: libcudart.so.10.1")));
  EXPECT_FALSE(JobTemplateFor("--tf 2.19").spec.has_cuda_runtime());
}

TEST(CudaRuntimeTest, ACudnnWithNoCodeForTheGpuIsRefused) {
  EXPECT_EQ(Must(ResolveFlags("--tf 2.21 --caps 6.1 --cudnn 9.12")).verdict(), kRefuse);
  EXPECT_NE(Must(ResolveFlags("--tf 2.21 --caps 7.5 --cudnn 9.12")).verdict(), kRefuse);
  EXPECT_EQ(Must(ResolveFlags("--tf 2.18 --caps 3.7 --cuda 11.8 --cudnn 9")).verdict(), kRefuse);
}

TEST(CudaRuntimeTest, AnNcclThatTheReleaseWouldIgnoreIsRefused) {
  EXPECT_EQ(Must(ResolveFlags("--tf 2.19 --caps 8.6 --nccl 2.23")).nearest_flags(), "--tf 2.19 --cuda 12.5 --caps 8.6");
}

TEST(CudaRuntimeTest, AnImportGetsTheCudnnThatItNamesOrElseTheNewestWithCodeForItsGpus) {
  const auto packages_for = [](const char* version, const std::string& found) {
    const WheelInfo wheel{
        .package = "tensorflow", .version = version, .python_tag = "cp310", .platform_tag = "linux_x86_64"};
    const auto needs = Proto<v1::Requirements>(found + R"( gpu_code { targets: "sm_60" containers: 9 })");
    return Must(JobTemplate::ForImport(wheel, needs, Sha256Hex("a"), {}, ShippedCatalog()))
        .spec.cuda_runtime()
        .packages();
  };
  EXPECT_THAT(packages_for("2.19.1", R"(cuda: "12.5" cudnn: "9.3")"), Contains("nvidia-cudnn-cu12==9.3.0.75"));
  EXPECT_THAT(packages_for("2.24.0", R"(cuda: "12.5" cudnn: "9")"), Contains("nvidia-cudnn-cu12==9.10.2.21"));
  EXPECT_THAT(packages_for("2.8.4", R"(cuda: "11.2" cudnn: "8")"), Contains("nvidia-cudnn-cu11==8.9.6.50"));
}

TEST(CudaBuildInfoTest, AreReadFromTheHeaderWhereBuildInfoIsSilent) {
  const std::string header = R"(#define TF_CUDA_VERSION "12.5.1"
#define TF_CUDART_VERSION "12"
#define TF_CUSOLVER_VERSION "11"
#define TF_CUDNN_VERSION "9")";
  const CudaBuildInfo claims =
      CudaBuildInfo::Read("", header, "Requires-Dist: nvidia-cudnn-cu12<10.0,>=9.10.2.21; extra");
  EXPECT_EQ(claims.cuda, "12.5");
  EXPECT_EQ(claims.cudnn, "9.10");
  EXPECT_THAT(claims.libraries, ElementsAre("libcudart.so.12", "libcudnn.so.9", "libcusolver.so.11"));
  EXPECT_EQ(CudaBuildInfo::Read("", header, "Requires-Dist: nvidia-cudnn-cu12 ==8.9.7.29 ; extra").cudnn, "9");
}

TEST(CudaBuildInfoTest, ACudnnThatDroppedTheGpuMakesTheWheelIncompatible) {
  const CompatibilityChecker judge =
      Must(CompatibilityChecker::For(Proto<v1::Machine>(R"(gpus { capability: "6.1" })"), ShippedCatalog()));
  auto wheel = Proto<v1::Requirements>(R"(cudnn: "9.10" gpu_code { targets: "sm_60" containers: 9 })");
  EXPECT_TRUE(judge.Check(wheel).runs());
  EXPECT_THAT(judge.Check(wheel).notes(), Contains(HasSubstr("the newest has no code")));
  wheel.set_cudnn("9.12");
  EXPECT_THAT(judge.Check(wheel).reasons(), ElementsAre(HasSubstr("cuDNN 9.12, which has no code")));
}

TEST(LibraryCheckTest, TakesTheCudnnsThatTensorFlowTakes) {
  EXPECT_EQ(Must(ValidateCudnn(8500, "8.1")), "8.5");
  EXPECT_EQ(Must(ValidateCudnn(91002, "9.3.0")), "9.10");
  EXPECT_EQ(Must(ValidateCudnn(8907, "8.9.7")), "8.9");
  EXPECT_FALSE(ValidateCudnn(8500, "8.9").ok());
  EXPECT_FALSE(ValidateCudnn(90300, "8.9").ok());
}

TEST(ModelCheckTest, AModelMustLearnAndComeBackTheSame) {
  const auto judged = [](const char* losses, const char* right, const char* drift) {
    return ValidateModelOutput(
        absl::StrCat("smoke-test losses=", losses, "\nsmoke-test right=", right, "\nsmoke-test drift=", drift));
  };
  EXPECT_TRUE(judged("0.7,0.01", "64/64", "0.000000000").ok());
  EXPECT_THAT(judged("0.7,0.69", "64/64", "0").status().message(), HasSubstr("did not learn"));
  EXPECT_THAT(judged("0.7,nan", "64/64", "0").status().message(), HasSubstr("did not learn"));
  EXPECT_THAT(judged("0.7,0.01", "40/64", "0").status().message(), HasSubstr("did not learn"));
  EXPECT_THAT(judged("0.7,0.01", "64/64", "nan").status().message(), HasSubstr("differ"));
  EXPECT_THAT(judged("0.7,0.01", "64/64", "").status().message(), HasSubstr("ended early"));
}

}  // namespace
}  // namespace wheelfarm
