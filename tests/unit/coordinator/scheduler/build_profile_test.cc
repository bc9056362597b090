// What the coordinator makes of a build's profile: storing it, explaining cache misses, and estimating with helpers.
#include "coordinator/rpc/reported_profile.h"
#include "coordinator/scheduler/policy/cache_misses.h"
#include "tests/unit/coordinator/scheduler/scheduler_fixture.h"

namespace wheelfarm {
namespace {

constexpr const char* kCompiledProgress = "actions_run: 9 steps { name: 'build' }";

class BuildProfileTest : public SchedulerTest {
 protected:
  v1::Assignment Start(const std::string& flags, const std::string& fingerprint = "f") {
    Must(Submit(JobTemplateFor("--sample " + flags), /*force=*/true));
    v1::Assignment assignment = Sync("a");
    Must(scheduler->OpenCache(assignment.attempt_id(), fingerprint, assignment.attempt_id()));
    return assignment;
  }

  v1::Attempt End(const v1::Assignment& assignment, const std::string& progress, const std::string& profile = "",
                  v1::Attempt::State state = v1::Attempt::SUCCEEDED) {
    AttemptEnd end{
        .state = state, .progress = Proto<v1::Progress>(progress), .profile = Proto<v1::BuildProfile>(profile)};
    end.wheel.set_id(assignment.attempt_id());
    end.wheel.set_filename(assignment.attempt_id());
    Must(scheduler->EndAttempt(assignment.attempt_id(), end));
    return Job(assignment.job_id()).attempts(0);
  }

  std::string ReasonFor(const std::string& flags, const std::string& fingerprint = "f") {
    const v1::Assignment assignment = Start(flags, fingerprint);
    now += absl::Seconds(1);
    return End(assignment, kCompiledProgress).profile().cache_miss_reason();
  }

  // Returns -1 if there is no estimate.
  int64_t MinutesLeft(const v1::Assignment& assignment, const std::string& progress) {
    scheduler->RecordProgress(assignment.attempt_id(), Proto<v1::Progress>(progress));
    const v1::Job job = Job(assignment.job_id());
    return job.has_expected_end_time() ? absl::ToInt64Minutes(FromTimestamp(job.expected_end_time()) - now) : -1;
  }
};

TEST_F(BuildProfileTest, AFailedBuildsProfileOutlastsARestart) {
  End(Start(""), kCompiledProgress, "peak_memory_mb: 7 slowest_actions { description: 'a' }", v1::Attempt::FAILED);
  Restart();
  const v1::BuildProfile profile = Job().attempts(0).profile();
  EXPECT_EQ(profile.peak_memory_mb(), 7);
  EXPECT_EQ(profile.slowest_actions_size(), 1);
  EXPECT_THAT(ReasonFor(""), HasSubstr("no build with this toolchain had succeeded"));
}

TEST_F(BuildProfileTest, ThereIsNoReasonUnlessBazelRanActions) {
  EXPECT_FALSE(End(Start(""), "actions_cached: 9 steps { name: 'build' }").has_profile());
  EXPECT_FALSE(End(Start(""), "actions_run: 1 steps { name: 'fetch' }", "", v1::Attempt::FAILED).has_profile());
}

TEST_F(BuildProfileTest, MissesAreExplainedByTheNearestEarlierBuild) {
  EXPECT_EQ(ReasonFor(""), "no build with this toolchain had succeeded before this one started");
  EXPECT_EQ(ReasonFor("--isa sse3"),
            "the nearest earlier build with this toolchain, job 1, differs in its CPU features");
  EXPECT_THAT(ReasonFor("--patch a"), testing::EndsWith("job 1, differs in its patches"));
  EXPECT_THAT(ReasonFor("--isa sse3 --patch b --bazel-flag --define=n=1"),
              testing::EndsWith("job 2, differs in its Bazel flags and patches"));
  EXPECT_THAT(ReasonFor(""), testing::StartsWith("job 1 built the same spec with this toolchain, so the results were"));
  EXPECT_EQ(ReasonFor("", "g"), "job 5 built the same spec, but its toolchain had another fingerprint");
  EXPECT_THAT(ReasonFor("--pip six"), HasSubstr("--pip shares results only"));
}

TEST_F(BuildProfileTest, APrivateJobIsNamedOnlyToAJobOfItsOwnSpec) {
  ReasonFor("--patch a");
  EXPECT_THAT(ReasonFor("--patch a --isa sse3"), testing::StartsWith("the uploaded code or the settings differ"));
  EXPECT_THAT(ReasonFor(""), testing::StartsWith("no recent public build"));
  EXPECT_THAT(ReasonFor("--patch a"), testing::StartsWith("job 1 built the same spec"));
}

TEST_F(BuildProfileTest, ABuildThatEndedAfterThisOneStartedExplainsNothing) {
  const v1::Assignment first = Start("");
  Must(Submit(JobTemplateFor("--sample --isa sse3")));
  const v1::Assignment second = Sync("b");
  Must(scheduler->OpenCache(second.attempt_id(), "f", "token"));
  now += absl::Seconds(1);
  End(first, kCompiledProgress);
  EXPECT_THAT(End(second, kCompiledProgress).profile().cache_miss_reason(), testing::StartsWith("no build with"));
}

TEST(ExplainCacheMissesTest, NamesAnOldBazelAndWhatSetsTensorFlowsBuildsApart) {
  const auto reason = [](const std::string& flags, const std::string& earlier_flags) {
    auto job = Proto<v1::Job>("spec_id: 'this' attempts { toolchain_fingerprint: 'f' }");
    *job.mutable_spec() = JobTemplateFor(flags).spec;
    return ExplainCacheMisses(job, Proto<v1::Progress>(kCompiledProgress),
                              {{4, "other", JobTemplateFor(earlier_flags).spec, "f"}});
  };
  EXPECT_EQ(reason("--tf 1.4", "--tf 1.4"), "Bazel 0.5.4 is too old for the shared cache");
  EXPECT_THAT(reason("--tf 2.15.1", "--tf 2.15.0"), testing::EndsWith("job 4, differs in its release"));
  EXPECT_THAT(reason("--tf 2.15 --caps 8.6", "--tf 2.15 --caps 7.5"), testing::EndsWith("differs in its GPUs"));
}

TEST_F(BuildProfileTest, WithHelpersTheRateOfProgressDecidesTheTimeLeft) {
  const std::string steps = " steps { name: 'fetch' } steps { name: 'build' start_ms: 600000 } ";
  const v1::Assignment alone = Start("");
  now += absl::Minutes(305);
  End(alone, steps + "steps { name: 'package' start_ms: 18000000 }");

  const v1::Assignment helped = Start("");
  now += absl::Minutes(30);
  Sync("a");
  const std::string building = "step: 'build' actions_total: 400" + steps;
  EXPECT_EQ(MinutesLeft(helped, building + "actions_done: 100"), 275);
  EXPECT_EQ(MinutesLeft(helped, building + "actions_on_helpers: 8"), 275) << "there is no rate yet";
  EXPECT_EQ(MinutesLeft(helped, building + "actions_done: 100 actions_on_helpers: 8"), 3 * 20 + 5);
  EXPECT_EQ(
      MinutesLeft(helped, "step: 'package' actions_helped: 9" + steps + "steps { name: 'package' start_ms: 1680000 }"),
      3);
}

TEST_F(BuildProfileTest, AHelpedBuildCountsAsLongAsItWouldHaveTakenAlone) {
  const v1::Assignment unexplained = Start("");
  now += absl::Minutes(1);
  End(unexplained, "actions_helped: 9");
  const v1::Assignment helped = Start("");
  EXPECT_EQ(MinutesLeft(helped, ""), -1);
  now += absl::Minutes(60);
  End(helped, "actions_helped: 9 parallel_jobs: 4", "helpers { busy_ms: 14400000 } helpers { busy_ms: 28800000 }");

  const v1::Assignment next = Start("");
  EXPECT_EQ(MinutesLeft(next, ""), 60 + 12 * 60 / 4);
  Restart();
  Sync("a");
  EXPECT_EQ(MinutesLeft(next, ""), 60 + 12 * 60 / 4);
}

TEST(BoundedProfileTest, LimitsWhateverAWorkerSends) {
  std::string reversing;
  for (int count = 0; count < 300; ++count) reversing += "\xe2\x80\xae";
  auto reported = Proto<v1::BuildProfile>("critical_path_ms: -1 peak_memory_mb: 900 cache_miss_reason: 'invented'");
  for (int count = 0; count < 300; ++count) {
    reported.add_critical_path()->set_description("\033" + reversing);
    reported.add_slowest_actions()->set_description(reversing);
    v1::BuildProfile::Helper& helper = *reported.add_helpers();
    helper.set_name(reversing);
    helper.set_busy_ms(INT64_MAX);
  }
  const v1::BuildProfile profile = BoundedProfile(reported);
  EXPECT_LT(profile.ByteSizeLong(), 40 << 10);
  EXPECT_THAT(profile.critical_path(0).description(), testing::StartsWith("?"));
  EXPECT_LT(profile.helpers(0).busy_ms(), INT64_MAX / profile.helpers_size());
  EXPECT_EQ(profile.critical_path_ms(), 0);
  EXPECT_EQ(profile.peak_memory_mb(), 900);
  EXPECT_EQ(profile.cache_miss_reason(), "");
}

}  // namespace
}  // namespace wheelfarm
