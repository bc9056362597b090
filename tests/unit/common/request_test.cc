// Requests as people type them.
#include <absl/algorithm/container.h>

#include "tests/unit/support.h"

namespace wheelfarm {
namespace {

// Expects every spelling to give the same spec as the first.
void ExpectOneMeaning(const std::string& rest, const std::string& flag, const std::vector<std::string>& spellings) {
  const auto spec_of = [&](const std::string& spelling) {
    const absl::StatusOr<v1::PlanResponse> plan = ResolveFlags(absl::StrCat(rest, " --", flag, " '", spelling, "'"));
    return plan.ok() ? plan->spec().DebugString() : plan.status().ToString();
  };
  const std::string first = spec_of(spellings.front());
  EXPECT_THAT(first, testing::StartsWith("package:")) << spellings.front();
  for (const std::string& spelling : spellings) EXPECT_EQ(spec_of(spelling), first) << spelling;
}

TEST(ParseRequestTest, Versions) {
  ExpectOneMeaning(
      "", "tf",
      {"1.15.5", "1.15", "r1.15", "R1.15", "v1.15.5", "tf1.15", "TF 1.15", " 1,15 ", "1.15.x", "tensorflow-gpu==1.15"});
  ExpectOneMeaning("--tf 2.12", "cuda",
                   {"11.8", "CUDA11.8", "cuda-11.8", "cu118", "cuda-11-8", "CUDA 11.8.0", "V11.8.89", "118", "11,8",
                    "11", "cu11", "11.8 update 1"});
  ExpectOneMeaning("--tf 1.8", "cuda", {"9.2", "cuda-9.2", "cu92", "9.2.148"});
  ExpectOneMeaning("--tf 1.4", "cuda", {"8.0", "8", "8.0 RC", "cu80"});
  ExpectOneMeaning("--tf 2.8", "cuda", {"", "none", "None", "cpu", "no"});
  ExpectOneMeaning("--tf 2.8", "python",
                   {"3.10", "", "cp310", "CP310-cp310", "py310", "310", "Python 3.10.12", "python3.10"});
  ExpectOneMeaning("--tf 1.8", "python", {"2.7", "2", "cp27mu", "py27"});
  ExpectOneMeaning("--tf 2.12 --caps 8.6", "cudnn", {"8.7", "CUDNN8.7", "cuDNN v8.7", "libcudnn-8.7"});
  ExpectOneMeaning("--tf 2.19 --caps 8.6", "cudnn", {"", "9", "9.3", "9.3.0"});
  ExpectOneMeaning("--tf 2.12", "bazel", {"5.3.0", "", "5", "5.3", "Bazel 5.3.0"});
  ExpectOneMeaning(
      "--tf 2.12", "compiler",
      {"gcc-9.4", "gcc 9.4", "GCC9.4.0", "g++-9.4", "gcc (Ubuntu 9.4.0-1ubuntu1~20.04.1) 9.4.0", "gcc version 9.4.0"});
  ExpectOneMeaning("--tf 2.15", "compiler", {"clang", "", "LLVM", "clang++"});
  ExpectOneMeaning("", "ref", {"v2.8.1", " v2.8.1"});
  EXPECT_EQ(JobTemplateFor("--ref v2.8.1").spec_id,
            JobTemplateFor("--tf 2.8.1 --source https://GitHub.com/tensorflow/tensorflow/").spec_id);
  EXPECT_EQ(Must(ResolveFlags("--tf 2.16.0rc0")).spec().source().git().ref(), "v2.16.0-rc0");
  EXPECT_EQ(Must(ResolveFlags("--tf 2.0.0a0")).spec().source().git().ref(), "v2.0.0-alpha0");
}

TEST(ParseRequestTest, Capabilities) {
  ExpectOneMeaning(
      "--tf 2.15", "caps",
      {"8.6", "8,6", "86", "sm_86", "SM86", "sm 86", "compute_86", "8.6+PTX", "8.6 + ptx", "RTX 3090", "3090",
       "rtx3080ti", "NVIDIA GeForce RTX 3060 Laptop GPU", "A10G", "RTX A6000", "a 6000", "8.6,8.6,", "RTX 3090, 8.6"});
  ExpectOneMeaning("--tf 2.15", "caps",
                   {"7.5,8.0", "7.5;8.0", "8.0 7.5", "7,5;8,0", "7,5,8,0", "75,80", "sm_75,compute_80", "7.5-8.0",
                    "7.5 to 8.0", "8.0-7.5", "sm_75-sm_80", "T4 A100", "Tesla T4 and A100-SXM4-80GB",
                    "Turing, Tesla A100 40GB", "7.5 A100", R"(["7.5", "8.0"])", "Quadro RTX 6000/A30"});
  ExpectOneMeaning("--tf 2.10 --cuda 11.7", "caps",
                   {"5.2,6.0,6.1,7.0,7.5,8.0,8.6,8.7", "5.2-8.7", "5.2 - 8.7", "52-87"});
  ExpectOneMeaning("--tf 2.20 --cuda 12.8", "caps",
                   {"9.0,10.0,12.0", "9.0-12.0", "90,100,120", "H100, B200, RTX 5090", "9,0 10,0 12,0"});
  ExpectOneMeaning("--tf 2.8", "caps",
                   {"5.0,5.2,6.1", "GTX 850M, 970, GTX 1060 6GB", "GeForce 840M GTX TITAN X TITAN Xp"});
  EXPECT_THAT(JobTemplateFor("--tf 2.15 --caps 7.0+PTX,7.5,8.6").spec.caps(),
              ElementsAre("compute_70", "sm_75", "compute_86"));
}

TEST(ParseRequestTest, EveryGpuInTheCatalogIsFoundByItsName) {
  const std::vector<std::string> with_arm_cpu = {"GH200 480GB", "GB200", "GB300", "GB10"};
  for (const GpuKind& kind : ShippedCatalog().gpus) {
    for (const std::string& name : kind.names) {
      const absl::StatusOr<ParsedRequest> parsed =
          ParseRequest(RequestOf("--caps 'NVIDIA " + name + "'"), ShippedCatalog());
      if (absl::c_linear_search(with_arm_cpu, name)) {
        EXPECT_THAT(std::string(parsed.status().message()), testing::HasSubstr("comes with an Arm CPU"));
      } else {
        EXPECT_THAT(Must(parsed).caps, ElementsAre(testing::Field(&Capability::number, kind.capability))) << name;
      }
    }
  }
}

TEST(ParseRequestTest, CpuFeatures) {
  ExpectOneMeaning(
      "--tf 2.15", "isa",
      {"avx2,fma", "AVX2 FMA", "-mavx2 -mfma", "fma3+avx2", "SSE4.1 SSE4.2 AVX AVX2 FMA", "SSE 4.2, AVX 2 and FMA",
       "sse2 sse4_2 avx2/fma", "--copt=-mavx2 --copt=-mfma --copt=-mfpmath=both"});
  ExpectOneMeaning("--tf 2.15", "isa",
                   {"", "none", "No AVX", "noavx", "NO-AVX", "-mno-avx", "without AVX2", "x86-64", "x86_64", "SSE2"});
  ExpectOneMeaning("--tf 2.15", "isa",
                   {"x86-64-v3", "X86_64_V3", "-march=x86-64-v3", "x86-64-v2 avx2 fma f16c bmi1 bmi2 abm movbe",
                    "x86-64-v4 no AVX-512"});
  ExpectOneMeaning("--tf 2.15", "isa", {"haswell", "Haswell", "-march=haswell", "core-avx2", "x86-64-v3 pclmul"});
  ExpectOneMeaning("--tf 2.15", "isa", {"sandybridge", "Sandy Bridge"});
  ExpectOneMeaning("--tf 2.15", "isa", {"avx512vnni", "native", "-march=native", "AVX512_VNNI"});
  ExpectOneMeaning("--tf 1.8", "isa", {"avx2,fma,f16c", "native"});  // gcc 4.8 has no AVX-512.
}

TEST(ParseRequestTest, ANoNeverTurnsAFeatureOn) {
  ExpectOneMeaning("--tf 2.15", "isa", {"none", "no AVX2/FMA", "without AVX2 and FMA", "-AVX", "no AVX or SSE4.1/4.2"});
  ExpectOneMeaning(
      "--tf 2.15", "isa",
      {"sse4.2", "No AVX, SSE4.2", "SSE4.1/4.2 (no AVX)", "-AVX, +SSE4", "-msse4.2 -O3 -Wno-sign-compare"});
  EXPECT_THAT(JobTemplateFor("--tf 2.15 --isa 'Skylake, -AVX, +SSE4'").spec.isa(), Not(Contains("avx")));
  EXPECT_THAT(ResolveFlags("--tf 2.15 --isa 'no AVX2, FMA'").status().ToString(), HasSubstr("may cover fma too"));
  ExpectOneMeaning("--tf 2.15", "for",
                   {R"(cpu_features: "sse4_2")", R"(cpu_features: "SSE4.2, no AVX" platform: "linux")",
                    R"(cpu_features: ["fpu", "nopl", "sse4_2"])"});
  EXPECT_THAT(JobTemplateFor(R"(--tf 2.15 --for 'cpu_features: "no AVX"')").spec.isa(), ElementsAre("sse3"));
  EXPECT_EQ(JobTemplateFor(R"(--tf 2.15 --for 'cpu_features: "haswell"')").spec_id,
            JobTemplateFor("--tf 2.15 --isa haswell").spec_id);
}

TEST(ParseRequestTest, WhatIsSaidBesideAGpusNameIsNoOtherGpu) {
  ExpectOneMeaning("--tf 2.15", "caps", {"5.0", "GTX 960 laptop", "GTX 950 Mobile", "Quadro K620"});
  ExpectOneMeaning(
      "--tf 2.15", "caps",
      {"8.9", "RTX 4090, 40GB", "RTX 4090 D", "RTX 4090 Ada", "RTX 4000 SFF Ada Generation", "compute capability 8.9"});
  ExpectOneMeaning(
      "--tf 2.15", "caps",
      {"7.0,7.5", "Compute 7.0, 7.5", "Tesla V100S-PCIE-32GB, NVIDIA T4G", "Volta Turing", "V100 RTX 2060, 6GB"});
  for (const char* caps : {"480GB", "RTX A6000 Ada", "7.x"})
    EXPECT_FALSE(ResolveFlags(absl::StrCat("--tf 2.15 --caps '", caps, "'")).ok()) << caps;
}

TEST(ParseRequestTest, SwitchesAndRequirements) {
  ExpectOneMeaning("--tf 2.8", "feature",
                   {"gcp=off,xla=off", "XLA=0 GCP=false", "xla = off; nogcp", "no-xla,gcs=no,kafka=off"});
  ExpectOneMeaning("--tf 2.8", "feature", {"", "xla=on", "xla", "tensorrt=off"});
  EXPECT_EQ(JobTemplateFor("--tf 2.8 --caps 8.6 --config nonccl --bazel-flag=--config=MKL").spec_id,
            JobTemplateFor("--tf 2.8 --caps 8.6 --nccl none --config mkl").spec_id);
  ExpectOneMeaning("--tf 2.8", "pip", {"keras-preprocessing>=1.1,<2", "Keras_Preprocessing <2, >= 1.1"});
}

TEST(ParseRequestTest, WhatIsAmbiguousOrUnreadableIsNamedWithItsFix) {
  const std::pair<const char*, const char*> cases[] = {
      {"", "give --tf VERSION, --for MACHINE, or --sample"},
      {"--tf 2", "ambiguous: write the series"},
      {"--tf 2.08", "such as 2.15"},
      {"--tf '2.8; rm'", "such as 2.15"},
      {"--ref main", "give --tf the release"},
      {"--tf 2.8 --ref r2.15", "another release"},
      {"--tf 2.8 --ref --upload-pack=x", "a branch, a tag or a commit"},
      {"--sample --ref main", "no git repository"},
      {"--tf 2.8 --source git@example.org:lab/tf.git", "write https://example.org/lab/tf.git"},
      {"--tf 2.8 --source https://me:secret@example.org/tf", "user name or password"},
      {"--tf 2.8 --source file:///etc", "an http or https URL"},
      {"--tf 2.15 --cudnn 8-9", "a version such as 8.1"},
      {"--tf 2.8 --bazel 4-5", "a version such as 4.2.1"},
      {"--tf 2.8 --python 3", "ambiguous"},
      {"--tf 2.8 --python 3.9,3.10", "a matrix"},
      {"--tf 2.8 --compiler 9.4", "gcc-9.4 or clang-9.4"},
      {"--tf 2.8 --compiler icc", "gcc or clang"},
      {"--tf 2.8 --caps 8", "such as 8.0"},
      {"--tf 2.8 --caps 12", "such as 12.0"},
      {"--tf 2.8 --caps 7,8", "there is no capability 7.8"},
      {"--tf 2.8 --caps 'RTX 6000'", "7.5 (Quadro RTX 6000), 8.9 (RTX 6000 Ada Generation) or 12.0"},
      {"--tf 2.8 --caps 'Titan X'", "5.2 (GeForce GTX TITAN X) or 6.1"},
      {"--tf 2.8 --caps Ampere", "it may be 8.0"},
      {"--tf 2.8 --caps sm_90a", "without the last letter"},
      {"--tf 2.8 --caps 'Radeon VII'", "such as 7.5,8.6"},
      {"--tf 2.8 --caps 8.6 --cuda none", "leave one of them out"},
      {"--tf 2.8 --isa avx3", "avx2"},
      {"--tf 2.8 --isa 'avx2, no avx'", "avx2 needs what it rules out"},
      {"--tf 2.8 --feature xla=on --feature xla=off", "both on and off"},
      {"--tf 2.8 --feature warp=on", "jemalloc"},
      {"--tf 2.8 --config opt", "--isa native"},
      {"--tf 2.8 --bazel-flag=--copt=-march=native", "--isa"},
      {"--tf 2.8 --bazel-flag=--remote_cache=http://x", "the farm sets that itself"},
      {"--tf 2.8 --bazel-flag '--copt=-O3 --copt=-g'", "of its own"},
      {"--tf 2.8 --bazel-flag //some:target", "long form"},
      {"--tf 2.8 --pip '-r other.txt'", "a requirement such as"},
      {"--tf 2.8 --pip missing.txt", "file that exists"},
      {"--tf 2.8 --patch a --patch a", "given twice"},
      {"--tf 2.8 --toolchain ../x", "'wheelfarm workers'"},
      {R"(--tf 2.8 --for 'gpus { name: "Mystery 1" }')", "does not tell the compute capability"},
  };
  for (const auto& [flags, says] : cases) {
    const absl::Status status = ResolveFlags(flags).status();
    EXPECT_EQ(status.code(), absl::StatusCode::kInvalidArgument) << flags;
    EXPECT_THAT(status.ToString(), testing::AllOf(HasSubstr(says), Not(HasSubstr("secret")))) << flags;
  }
}

}  // namespace
}  // namespace wheelfarm
