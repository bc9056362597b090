#include <absl/strings/str_cat.h>
#include <zip.h>

#include <map>

#include "common/wheel/report.h"
#include "common/wheel/zip_archive.h"
#include "tests/unit/support.h"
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
  const WheelInfo info = Must(RelabelWheel(path, "cpu.h1", "2"));

  EXPECT_EQ(info.Filename(), "tensorflow_cpu-2.8.1+cpu.h1-2-cp39-cp39-manylinux2014_x86_64.manylinux_2_17_x86_64.whl");
  EXPECT_EQ(Must(ReadWheelInfo(path)).Filename(), info.Filename());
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

TEST(WheelInfoTest, RefusesMetadataThatCouldEscapeAPathOrAPage) {
  const TempDirectory directory;
  const Members changes[] = {{{"Tensorflow_CPU-2.8.1+old.dist-info/METADATA", "Name: ../x\nVersion: 1"}},
                             {{"Tensorflow_CPU-2.8.1+old.dist-info/METADATA", "Name: x\nVersion: 1<script>"}},
                             {{"Tensorflow_CPU-2.8.1+old.dist-info/WHEEL", "Tag: cp39-cp39-../../x"}},
                             {{"Tensorflow_CPU-2.8.1+old.dist-info/WHEEL", "no tag"}},
                             {{"second.dist-info/METADATA", "Name: x"}}};
  for (Members members : changes) {
    members.merge(OfficialLookingWheel());
    EXPECT_TRUE(absl::IsInvalidArgument(ReadWheelInfo(WriteZip(directory / "a.whl", members)).status()));
  }
}

TEST(CheckMatchesSpecTest, CatchesTheWrongPythonAndASnapshotVersion) {
  const v1::Spec spec = OrderFor("--tf 2.20 --python 3.10").spec;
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
  EXPECT_TRUE(JudgeProduct("noise \xff\nsmoke-test product=" + problem.product + "\n", problem).ok());
  EXPECT_TRUE(absl::IsInvalidArgument(
      JudgeProduct("smoke-test product=" + MatmulProblem::FromSeed(2).product, problem).status()));
  EXPECT_TRUE(absl::IsNotFound(JudgeProduct("", problem).status()));
}

TEST(SmokeTestTest, CatchesAWheelWithoutTheCudaThatWasAskedFor) {
  const v1::Spec spec = OrderFor("--sample --caps 7.5,8.6").spec;
  const auto judge = [&](const char* cuda, const char* caps) {
    return JudgeImport(absl::StrCat("smoke-test cuda=", cuda, "\nsmoke-test caps=", caps, "\nsmoke-test imported=1\n"),
                       spec)
        .status();
  };
  EXPECT_EQ(judge("1", "compute_86,sm_75"), absl::OkStatus());
  EXPECT_THAT(judge("0", "").ToString(), HasSubstr("without CUDA"));
  EXPECT_THAT(judge("1", "sm_80,compute_90").ToString(), HasSubstr("built for 'sm_80,compute_90'"));
}

}  // namespace
}  // namespace wheelfarm
