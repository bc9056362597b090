#include "coordinator/events/job_watchers.h"

#include <future>

#include "tests/unit/support.h"

namespace wheelfarm {
namespace {

TEST(JobWatchersTest, AChangeBeforeTheWaitIsSeenOnceAndOnlyByWatchersOfThatJob) {
  JobWatchers watchers;
  JobWatchers::Watch first(watchers, 1);
  JobWatchers::Watch second(watchers, 1);
  JobWatchers::Watch other(watchers, 2);
  watchers.OnJobChanged(Proto<v1::Job>("id: 1"));
  EXPECT_TRUE(first.Wait(absl::ZeroDuration()));
  EXPECT_TRUE(second.Wait(absl::ZeroDuration()));
  EXPECT_FALSE(first.Wait(absl::ZeroDuration()));
  EXPECT_FALSE(other.Wait(absl::ZeroDuration()));
}

TEST(JobWatchersTest, AReportOfTheAttemptWakesAThreadThatWaits) {
  JobWatchers watchers;
  JobWatchers::Watch watch(watchers, 1);
  std::future<bool> woken = std::async(std::launch::async, [&] { return watch.Wait(absl::InfiniteDuration()); });
  watchers.OnAttemptReported(Proto<v1::Job>("id: 1"));
  EXPECT_TRUE(woken.get());
}

}  // namespace
}  // namespace wheelfarm
