#include "coordinator/db/build_records.h"

#include <absl/strings/str_cat.h>

#include "tests/unit/coordinator/scheduler/scheduler_fixture.h"

namespace wheelfarm {
namespace {

class HistoryTest : public SchedulerTest {
 protected:
  void Build(const std::string& flags, absl::Duration time, int cached) {
    Must(Submit(JobTemplateFor(flags)));
    const std::string attempt_id = Sync("a").attempt_id();
    now += time;
    AttemptEnd end{
        .state = v1::Attempt::SUCCEEDED,
        .progress = Proto<v1::Progress>(absl::StrCat("actions_cached: ", cached, " actions_run: ", 100 - cached))};
    end.wheel.set_id(attempt_id);
    end.wheel.set_filename(attempt_id);
    Must(scheduler->EndAttempt(attempt_id, end));
  }

  void SubmitAs(const std::string& user) const {
    RecordReuse(*database, user, {Must(Submit(JobTemplateFor("--sample"), false, user))}, now);
  }

  v1::History History() const { return Must(ReadHistory(*database, now)); }
};

TEST_F(HistoryTest, CacheSavingsAreMeasuredAgainstTheLastColdBuildOfTheRelease) {
  Build("--sample", absl::Hours(5), 0);
  Build("--sample --bazel-flag --define=n=1", absl::Hours(1), 90);
  Build("--sample --bazel-flag --define=n=2", absl::Hours(2), 50);
  Build("--sample --cuda 13.0", absl::Hours(3), 50);  // It has no cold build to go by.
  const v1::History::Totals totals = History().all_time();
  EXPECT_EQ(totals.builds(), 4);
  EXPECT_EQ(totals.build_seconds(), 11 * 3600);
  EXPECT_EQ(totals.actions_cached(), 190);
  EXPECT_EQ(totals.seconds_saved_by_cache(), (4 + 3) * 3600);
}

TEST_F(HistoryTest, SharingSavesOneBuildForEachOtherUserOnTheDayOfTheRequest) {
  Build("--sample", absl::Hours(5), 0);
  now += absl::Hours(30 * 24);
  for (const char* user : {"ann", "bob", "bob", "cy"}) SubmitAs(user);
  const v1::History history = History();
  EXPECT_EQ(history.all_time().seconds_saved_by_sharing(), 10 * 3600);
  EXPECT_EQ(history.days(29).totals().seconds_saved_by_sharing(), 10 * 3600);
  EXPECT_EQ(history.days(0).totals().builds(), 0);
  EXPECT_EQ(history.all_time().builds(), 1);
}

}  // namespace
}  // namespace wheelfarm
