#include <absl/strings/str_cat.h>
#include <zip.h>

#include <map>

#include "common/checks/report.h"
#include "common/wheel/zip_archive.h"
#include "tests/unit/support.h"
#include "worker/sandbox/gpu_access.h"
#include "worker/verify/contents.h"
#include "worker/verify/smoke_test.h"

namespace wheelfarm {
namespace {

using Members = std::map<std::string, std::string>;

Members OfficialLookingWheel() {
  return {{"tensorflow/a,b.py", "code"},
          {"Tensorflow_CPU-2.8.1+old.data/scripts/x,y", "script"},
          {"Tensorflow_CPU-2.8.1+old.dist-info/METADATA",
           "Name: Tensorflow_CPU\r\nVersion: 2.8.1+old\r\nRequires-Dist: a; extra == 'gpu'\r\n\r\nVersion: in the "
           "text\r\n"},
          {"Tensorflow_CPU-2.8.1+old.dist-info/WHEEL",
           "Tag: cp39-cp39-manylinux_2_17_x86_64\nTag: cp39-cp39-manylinux2014_x86_64\n\n"},
          {"Tensorflow_CPU-2.8.1+old.dist-info/RECORD.jws", "signature"},
          {"Tensorflow_CPU-2.8.1+old.dist-info/RECORD",
           "\"tensorflow/a,b.py\",sha256=A,4\r\n\"Tensorflow_CPU-2.8.1+old.data/scripts/x,y\",sha256=B,6\r\n"
           "Tensorflow_CPU-2.8.1+old.dist-info/WHEEL,sha256=C,1\r\nTensorflow_CPU-2.8.1+old.dist-info/RECORD,,\r\n"}};
}

fs::path WriteZip(const fs::path& path, const Members& members) {
  zip_t* archive = zip_open(path.c_str(), ZIP_CREATE | ZIP_TRUNCATE, nullptr);
  for (const auto& [name, bytes] : members)
    zip_file_add(archive, name.c_str(), zip_source_buffer(archive, bytes.data(), bytes.size(), 0), 0);
  EXPECT_EQ(zip_close(archive), 0);
  return path;
}

Members ReadZip(const fs::path& path) {
  const ZipArchive archive = Must(ZipArchive::Open(path));
  Members members;
  for (const std::string& name : archive.Names()) members.emplace(name, Must(archive.Read(members.size(), 1000)));
  return members;
}

TEST(RelabelTest, ChangesEverythingThatHoldsTheVersionAndNothingElse) {
  const TempDirectory directory;
  const fs::path path = WriteZip(directory / "a.whl", OfficialLookingWheel());
  const WheelInfo info = Must(RelabelWheel(path, {"cpu.h1", "2"}));

  EXPECT_EQ(info.Filename(), "tensorflow_cpu-2.8.1+cpu.h1-2-cp39-cp39-manylinux2014_x86_64.manylinux_2_17_x86_64.whl");
  EXPECT_EQ(Must(WheelFile::Open(path)).info.Filename(), info.Filename());
  EXPECT_FALSE(info.has_dependencies);
  Members members = ReadZip(path);
  EXPECT_EQ(members.size(), 5U);
  EXPECT_EQ(members["tensorflow_cpu-2.8.1+cpu.h1.data/scripts/x,y"], "script");
  EXPECT_THAT(members["tensorflow_cpu-2.8.1+cpu.h1.dist-info/METADATA"], HasSubstr("\r\n\r\nVersion: in the text"));
  const std::string record = members["tensorflow_cpu-2.8.1+cpu.h1.dist-info/RECORD"];
  EXPECT_THAT(record,
              testing::StartsWith(
                  "\"tensorflow/a,b.py\",sha256=A,4\n\"tensorflow_cpu-2.8.1+cpu.h1.data/scripts/x,y\",sha256=B,6\n"));
  EXPECT_THAT(record, Not(HasSubstr("sha256=C,")));
}

TEST(RelabelTest, ReplacesTheExtraAndTheAppendedCodeOfAnEarlierLabel) {
  const TempDirectory directory;
  const fs::path path = WriteZip(directory / "a.whl", OfficialLookingWheel());
  Must(RelabelWheel(path, {"cu1.h1", "", "", "and-cuda", {"old==1"}, {"numpy<2"}, "/a,b.py", "# Ours.\nold()\n"}));
  const WheelInfo info =
      Must(RelabelWheel(path, {"cu1.h2", "", "", "and-cuda", {"new==2"}, {"numpy<2"}, "/a,b.py", "# Ours.\nnew()\n"}));

  EXPECT_THAT(info.extras, ElementsAre("and-cuda", "gpu"));
  Members members = ReadZip(path);
  EXPECT_EQ(members["tensorflow/a,b.py"], "code\n\n\n# Ours.\nnew()\n");
  EXPECT_THAT(members["tensorflow_cpu-2.8.1+cu1.h2.dist-info/METADATA"],
              testing::AllOf(HasSubstr("Requires-Dist: new==2; extra == 'and-cuda'\n"), Not(HasSubstr("old==1")),
                             HasSubstr("Requires-Dist: numpy<2\n"), Not(testing::ContainsRegex("numpy<2.*numpy<2"))));
  EXPECT_THAT(members["tensorflow_cpu-2.8.1+cu1.h2.dist-info/RECORD"], Not(HasSubstr("sha256=A,")));
}

TEST(WheelInfoTest, RefusesMetadataThatCouldEscapeAPathOrAPage) {
  const TempDirectory directory;
  const Members changes[] = {{{"Tensorflow_CPU-2.8.1+old.dist-info/METADATA", "Name: ../x\nVersion: 1"}},
                             {{"Tensorflow_CPU-2.8.1+old.dist-info/METADATA", "Name: x\nVersion: 1<script>"}},
                             {{"Tensorflow_CPU-2.8.1+old.dist-info/WHEEL", "Tag: cp39-cp39-../../x"}},
                             {{"Tensorflow_CPU-2.8.1+old.dist-info/WHEEL", "no tag"}},
                             {{"second.dist-info/METADATA", "Name: x"}}};
  for (Members members : changes) {
    members.merge(OfficialLookingWheel());
    EXPECT_TRUE(absl::IsInvalidArgument(WheelFile::Open(WriteZip(directory / "a.whl", members)).status()));
  }
}

TEST(CheckMatchesSpecTest, CatchesTheWrongPythonAndASnapshotVersion) {
  const v1::Spec spec = JobTemplateFor("--tf 2.20 --python 3.10").spec;
  const auto check = [&](const char* version, const char* python) {
    return CheckMatchesSpec(
        {.package = "tensorflow", .version = version, .python_tag = python, .platform_tag = "linux_x86_64"}, spec);
  };
  EXPECT_EQ(check("2.20.0+cpu", "cp310"), absl::OkStatus());
  EXPECT_FALSE(check("2.20.0+cpu", "cp311").ok());
  EXPECT_FALSE(check("2.20.0.dev0+selfbuilt", "cp310").ok());
}

TEST(SmokeTestTest, AcceptsOnlyThisProblemsProduct) {
  const MatmulProblem problem = MatmulProblem::FromSeed(1);
  EXPECT_TRUE(ValidateProduct("noise \xff\nsmoke-test device=/CPU:0\nsmoke-test product=" + problem.product + "\n",
                              problem, "cpu")
                  .ok());
  EXPECT_TRUE(absl::IsInvalidArgument(
      ValidateProduct("smoke-test product=" + MatmulProblem::FromSeed(2).product, problem, "cpu").status()));
  EXPECT_TRUE(absl::IsNotFound(ValidateProduct("", problem, "cpu").status()));
}

TEST(SmokeTestTest, CatchesAWheelWithoutTheCudaThatWasAskedFor) {
  const v1::Spec spec = JobTemplateFor("--sample --caps 7.5,8.6").spec;
  const auto judge = [&](const char* cuda, const char* caps) {
    return ValidateImport(
               absl::StrCat("smoke-test cuda=", cuda, "\nsmoke-test caps=", caps, "\nsmoke-test imported=1\n"), spec)
        .status();
  };
  EXPECT_EQ(judge("1", "compute_86,sm_75"), absl::OkStatus());
  EXPECT_THAT(judge("0", "").ToString(), HasSubstr("without CUDA"));
  EXPECT_THAT(judge("1", "sm_80,compute_90").ToString(), HasSubstr("built for 'sm_80,compute_90'"));
}

TEST(SmokeTestTest, CatchesEachWordingOfTheNoticeOfUnusedCpuFeatures) {
  for (const char* notice : {"The TensorFlow library wasn't compiled to use AVX2 instructions, but these are available",
                             "this TensorFlow binary was not compiled to use: AVX2 FMA",
                             "CPU instructions in performance-critical operations:  SSE4.1 AVX2 FMA",
                             "To enable the following instructions: AVX2 AVX512F FMA, in other operations"}) {
    const std::string output = absl::StrCat("smoke-test cuda=0\nsmoke-test imported=1\n", notice);
    EXPECT_THAT(ValidateImport(output, JobTemplateFor("--sample --isa avx2").spec).status().ToString(),
                HasSubstr("not compiled to use"))
        << notice;
    EXPECT_TRUE(ValidateImport(output, JobTemplateFor("--sample --isa ssse3").spec).ok()) << notice;
  }
}

TEST(SmokeTestTest, CatchesAProductThatFellBackOnTheCpu) {
  const MatmulProblem problem = MatmulProblem::FromSeed(1);
  EXPECT_THAT(ValidateProduct("smoke-test device=/job:localhost/device:CPU:0\nsmoke-test product=" + problem.product,
                              problem, "gpu")
                  .status()
                  .ToString(),
              HasSubstr("not on the gpu"));
}

TEST(ContentsTest, PassesGoodWheelsAndNamesWhatIsWrongWithOthers) {
  const char* const code = "gpu_code { targets: ['sm_75', 'sm_86', 'compute_86'] containers: 30 }";
  const struct {
    const char* flags;
    std::string needs;
    const char* fault;
  } cases[] = {
      {"--caps 7.5,8.6",
       code + std::string(
                  "gpu_code { targets: 'sm_35' containers: 1 } links_driver: true cuda_libraries: 'libcudnn.so.8'"),
       ""},
      {"--caps 7.5,8.6", code + std::string("gpu_code { targets: 'sm_75' containers: 120 }"),
       "120 of its 150 containers have no machine code for capability 8.6"},
      {"--caps 7.5", code, "it has no PTX for capability 7.5"},
      {"--caps 8.9", code, "it has no machine code for capability 8.9"},
      {"--caps 8.6", code + std::string("cuda: '11.8'"), "it is for CUDA 11.8"},
      {"", "cuda_libraries: 'libcudart.so.12'", "it needs libcudart.so.12"},
      {"", "lacking_libraries: 'libgomp.so.1'", "it needs libgomp.so.1"},
      {"--caps 8.6", code + std::string("lacking_libraries: 'libgomp.so.1'"), ""},
      {"--config mkl", "lacking_libraries: 'libgomp.so.1'", ""},
      {"--toolchain ours", "lacking_libraries: 'libgomp.so.1'", ""},
      {"--glibc 2.31", "glibc: '2.34'", "it needs glibc 2.34, but is to run on 2.31"},
      {"--glibc 2.31", "glibc: '2.31'", ""},
      {"--isa avx2", "", "0.8% of its vector instructions are AVX"},
  };
  for (const auto& c : cases) {
    const v1::Spec spec = JobTemplateFor(std::string("--tf 2.15 --python 3.10 ") + c.flags).spec;
    const auto found = Proto<v1::Inspection>(
        "binaries { instructions { sse: 4659920 avx: 28657 avx512: 7323 } } requirements { platform: 'linux-x86_64' " +
        c.needs + "}");
    const absl::Status status =
        ValidateContents(
            {.package = "tensorflow", .version = spec.version(), .python_tag = "cp310", .platform_tag = "linux_x86_64"},
            found, spec)
            .status();
    EXPECT_EQ(status.ok(), *c.fault == '\0') << c.flags << ": " << status;
    EXPECT_THAT(status.ToString(), HasSubstr(c.fault));
  }
}

TEST(ContentsTest, ThePlatformTagStatesTheGlibcWherePipCanReadIt) {
  const auto tag = [](const char* python, const char* platform, const char* needs) {
    return CorrectedPlatformTag({.python_tag = python, .platform_tag = platform}, Proto<v1::Requirements>(needs),
                                "2.36");
  };
  EXPECT_EQ(tag("cp311", "linux_x86_64", "glibc: '2.34'"), "manylinux_2_34_x86_64");
  EXPECT_EQ(tag("cp311", "linux_x86_64", "glibc: '2.3.4'"), "manylinux_2_17_x86_64");
  EXPECT_EQ(tag("cp311", "manylinux2014_x86_64", "glibc: '2.28'"), "manylinux_2_28_x86_64");
  EXPECT_EQ(tag("cp38", "manylinux2010_x86_64.manylinux_2_28_x86_64", "glibc: '2.28'"), "linux_x86_64");
  EXPECT_EQ(tag("cp311", "manylinux_2_27_x86_64", "glibc: '2.27'"), "");
  EXPECT_EQ(tag("cp38", "linux_x86_64", "glibc: '2.28'"), "");
  EXPECT_EQ(tag("cp311", "linux_x86_64", "glibc: '2.28' lacking_libraries: 'libgomp.so.1'"), "");
}

TEST(LockGpuTest, GivesEachGpuToOneHolderAtATime) {
  const std::vector gpus = {Proto<v1::Gpu>("id: '" + RandomHex(8) + "'"), Proto<v1::Gpu>("id: '" + RandomHex(8) + "'")};
  CancellationToken impatient;
  impatient.Cancel();
  LockedGpu first = Must(LockGpu(gpus, impatient));
  const LockedGpu second = Must(LockGpu(gpus, impatient));
  EXPECT_NE(first.gpu.id(), second.gpu.id());
  EXPECT_TRUE(absl::IsCancelled(LockGpu(gpus, impatient).status()));
  first.lock.Close();
  EXPECT_EQ(Must(LockGpu(gpus, impatient)).gpu.id(), first.gpu.id());
}

}  // namespace
}  // namespace wheelfarm
