#include "common/format/format_profile.h"

#include "cli/output/format_farm.h"
#include "common/format/format.h"
#include "tests/unit/support.h"

namespace wheelfarm {
namespace {

v1::Attempt ProfiledAttempt(const std::string& profile) {
  return Proto<v1::Attempt>(R"(
      number: 1 state: SUCCEEDED start_time { seconds: 1000 } end_time { seconds: 1130 }
      progress { steps { name: 'source' } steps { name: 'patch' start_ms: 2000 } steps { name: 'source' start_ms: 2100 }
                 steps { name: 'build' start_ms: 5100 } steps { name: 'verify' start_ms: 105100 } }
      profile {)" + profile +
                            "}");
}

TEST(FormatProfileTest, StatusSaysWhereTheTimeWent) {
  v1::Job job;
  *job.add_attempts() = ProfiledAttempt(R"(
      critical_path_ms: 70000 peak_memory_mb: 1536 cache_miss_reason: 'why' actions_failed_on_helpers: 1
      critical_path { description: 'Compiling a.cc' duration_ms: 61000 }
      slowest_actions { description: 'Compiling a.cc' duration_ms: 61000 }
      slowest_actions { description: 'Linking\033[2J' duration_ms: 2140 }
      helpers { name: 'beta' actions: 1 busy_ms: 20000 } helpers { name: 'gamma' actions: 30 busy_ms: 350000 })");
  EXPECT_THAT(FormatJobDetails(job),
              testing::EndsWith("  steps          source 5s, build 1m40s, verify 24s\n"
                                "  critical path  1m10s of the build step's 1m40s, including\n"
                                "                 1m01s Compiling a.cc\n"
                                "  slowest        1m01s Compiling a.cc\n"
                                "                 2.1s  Linking?[2J\n"
                                "  peak memory    1.5 GB\n"
                                "  helpers        gamma: 30 actions, 3.5 cores busy on average\n"
                                "                 beta: 1 action, 0.2 cores busy on average\n"
                                "                 1 action failed on a helper, and ran again on the job's own worker\n"
                                "  cache misses   why\n"));
}

TEST(FormatProfileTest, LeavesOutWhatIsUnknownAndSumsTheLeastBusyHelpers) {
  EXPECT_TRUE(FormatBuildProfile(ProfiledAttempt("")).empty());
  std::string helpers;
  for (int number = 1; number <= 7; ++number)
    absl::StrAppend(&helpers, "helpers { name: 'h", number, "' actions: 2 busy_ms: ", number * 100'000, " } ");
  const std::vector<ProfileTopic> topics = FormatBuildProfile(ProfiledAttempt(helpers));
  ASSERT_EQ(topics.size(), 1);
  ASSERT_EQ(topics[0].lines.size(), 5);
  EXPECT_EQ(topics[0].lines.front(), "h7: 2 actions, 7.0 cores busy on average");
  EXPECT_EQ(topics[0].lines.back(), "3 others: 6 actions, 6.0 cores busy on average");
}

TEST(FormatProfileTest, NoStepOutlastsItsAttemptWhateverTheWorkerSays) {
  const auto progress = Proto<v1::Progress>(
      "steps { name: 'fetch' start_ms: -9000 } steps { name: 'build' start_ms: 9223372036854775807 }");
  EXPECT_EQ(FormatStepTimes(progress, absl::Seconds(20)), "fetch 20s");
  EXPECT_EQ(FormatStepTimes(progress, absl::Seconds(-20)), "");
}

TEST(FormatProfileTest, ARunningBuildSaysHowManyActionsHelpersAreRunning) {
  auto attempt = Proto<v1::Attempt>(
      "worker_name: 'alpha' progress { step: 'build' actions_done: 12 actions_total: 40 actions_on_helpers: 6 }");
  EXPECT_EQ(FormatActivity(attempt), "build 12/40 on alpha, with 6 actions running on helpers");
  attempt.mutable_progress()->set_step("package");
  EXPECT_EQ(FormatActivity(attempt), "package on alpha");
}

}  // namespace
}  // namespace wheelfarm
