#include "coordinator/scheduler/policy/wheel_reuse.h"

#include "common/base/partial_file.h"
#include "common/checks/speedup.h"
#include "common/spec/identity.h"
#include "coordinator/db/job_records.h"
#include "coordinator/db/labels.h"
#include "tests/unit/support.h"

namespace wheelfarm {
namespace {

// Each has its flags for an id, and the GPU code that a true build would have.
std::vector<v1::Wheel> Family(const std::vector<std::string>& all_flags) {
  std::vector<v1::Wheel> wheels;
  for (const std::string& flags : all_flags) {
    const JobTemplate job_template = JobTemplateFor("--tf 2.15 " + flags);
    v1::Wheel& wheel = wheels.emplace_back();
    wheel.set_id(flags);
    wheel.set_state(v1::Wheel::PUBLISHED);
    wheel.set_spec_id(job_template.spec_id);
    *wheel.mutable_spec() = job_template.spec;
    v1::GpuCode& code = *wheel.mutable_requirements()->add_gpu_code();
    code.set_containers(1);
    for (const std::string& name : job_template.spec.caps()) {
      code.add_targets(name);
      code.add_targets(absl::StrReplaceAll(name, {{"compute", "sm"}}));
    }
  }
  return wheels;
}

std::string IdOf(const v1::Wheel* wheel) { return wheel == nullptr ? "none" : wheel->id(); }

TEST(WheelReuseTest, OnlyCapabilitiesAndCpuFeaturesStayWithinAFamily) {
  const auto family = [](const std::string& flags) { return FamilyId(JobTemplateFor("--tf 2.15 " + flags).spec); };
  EXPECT_EQ(family("--caps 7.5"), family("--caps 6.1,8.6 --isa avx2"));
  for (const char* other : {"", "--caps 7.5 --python 3.10", "--caps 7.5 --cuda 12.1", "--caps 7.5 --feature xla=off",
                            "--caps 7.5 --patch a"})
    EXPECT_NE(family("--caps 7.5"), family(other)) << other;
}

TEST(WheelReuseTest, ARequestIsCoveredByTheSmallestWheelWithItsMachineCodeAndCpuFeatures) {
  std::vector<v1::Wheel> family = Family({"--caps 6.1,7.5,8.6", "--caps 7.5,8.6", "--caps 8.0,9.0 --isa avx"});
  const auto answer = [&](const std::string& flags) {
    JobTemplate job_template = JobTemplateFor("--tf 2.15 " + flags);
    job_template.SetRequest(RequestOf("--tf 2.15 " + flags), ShippedCatalog());
    return IdOf(FindCoveringWheel(job_template, family));
  };
  EXPECT_EQ(answer("--caps 7.5"), "--caps 7.5,8.6");
  EXPECT_EQ(answer("--caps 6.1,8.6"), "--caps 6.1,7.5,8.6");
  EXPECT_EQ(answer("--caps 8.9"), "none");
  EXPECT_EQ(answer("--caps 9.0"), "none") << "it would need AVX";
  EXPECT_EQ(answer("--caps 7.5 --isa avx"), "none") << "it would be slower";
  EXPECT_EQ(answer("--caps compute_75"), "none");
  *family[1].mutable_report() = Proto<v1::Report>("checks { name: 'gpu' result: NOT_RUN }");
  EXPECT_EQ(answer("--caps 7.5"), "--caps 6.1,7.5,8.6");
  family[1].set_state(v1::Wheel::YANKED);
  EXPECT_EQ(answer("--caps 7.5,8.6"), "--caps 6.1,7.5,8.6");
}

TEST(WheelReuseTest, TheSlowerWheelRunsWhereverTheWantedOneWouldAndPrefersMachineCode) {
  const std::vector<v1::Wheel> family =
      Family({"--caps 7.5 --isa avx2", "--caps 8.0", "--caps 8.0 --isa avx", "--caps 8.6 --isa avx512f"});
  const auto slower = [&](const std::string& flags) {
    return IdOf(FindFallbackWheel(JobTemplateFor("--tf 2.15 " + flags).spec, family));
  };
  EXPECT_EQ(slower("--caps 8.6 --isa avx2"), "--caps 8.0 --isa avx");
  EXPECT_EQ(slower("--caps 9.0 --isa avx2,fma"), "--caps 7.5 --isa avx2");
  EXPECT_EQ(slower("--caps 7.5 --isa avx"), "none");
}

TEST(LabelTest, VariantsWhoseShortHashesCollideGetDifferentLabels) {
  const TempDirectory directory;
  const std::unique_ptr<Database> database = Must(Database::Open(directory / "farm.db"));
  const JobTemplate first = JobTemplateFor("--sample");
  v1::Job job;
  job.set_spec_id(first.spec_id);
  *job.mutable_spec() = first.spec;
  job.set_variant("cpu.h00000000");
  job.mutable_create_time()->set_seconds(1);
  Must(database->Write([&](Sqlite& sqlite) { return InsertJob(sqlite, job).status(); }));
  const auto label = [&](const char* flags) {
    return Must(ChooseLabel(*database, JobTemplateFor(flags).spec_id, JobTemplateFor(flags).spec, job.variant()));
  };
  EXPECT_EQ(label("--sample"), "cpu.h00000000");
  EXPECT_EQ(label("--sample --python 3.9"), "cpu.h00000000");
  EXPECT_THAT(label("--sample --config mkl"), testing::MatchesRegex("cpu.h00000000[0-9a-f]{24}"));
}

TEST(PartialFileTest, GoesOnWhereItBrokeOffAndNeverGivesWrongBytes) {
  const TempDirectory directory;
  int patience = 100;
  const auto open = [&] {
    return PartialFile::Open(directory / "part", Sha256Hex("whole"), [&] { return patience-- > 0; });
  };
  Must(Must(open()).Append("who"));
  PartialFile second = Must(open());
  EXPECT_EQ(second.size_bytes(), 3);
  patience = 1;
  EXPECT_TRUE(absl::IsCancelled(open().status())) << "two transfers must not mix";
  Must(second.Append("le"));
  Must(std::move(second).CommitAs(directory / "file", /*durable=*/true));
  EXPECT_EQ(Must(ReadFile(directory / "file")), "whole");

  patience = 1;
  directory.Write("part", "torn!");
  EXPECT_TRUE(absl::IsDataLoss(Must(open()).CommitAs(directory / "other", /*durable=*/false)));
  EXPECT_THAT(ListOrEmpty(directory.path()), ElementsAre(directory / "file"));
}

TEST(SpeedupTest, ADifferenceCountsOnlyIfItIsLargeAndShowsInEveryStart) {
  const auto verdict = [](const std::vector<double>& ratios) {
    std::vector<std::vector<TimingRound>> starts;
    starts.reserve(ratios.size());
    for (const double ratio : ratios) starts.push_back({{ratio, 1}, {2 * ratio, 2}, {ratio, 1.001}});
    return CompareTimings("work", starts).verdict();
  };
  EXPECT_EQ(verdict({1.3, 1.2, 1.4, 1.1}), kFaster);
  EXPECT_EQ(verdict({0.7, 0.8, 0.9, 0.8}), kSlower);
  EXPECT_EQ(verdict({1.03, 1.04, 1.03, 1.04}), kNoGain);
  EXPECT_EQ(verdict({1.3, 1.3, 1.3, 1.3, 1.3, 0.99}), kNoGain);
  EXPECT_EQ(OverallVerdict(Proto<v1::Comparison>("works { verdict: 'faster' } works { verdict: 'slower' }")), "mixed");
}

}  // namespace
}  // namespace wheelfarm
