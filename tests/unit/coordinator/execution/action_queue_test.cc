#include "coordinator/execution/action_queue.h"

#include "tests/unit/support.h"

namespace wheelfarm {
namespace {

TEST(ActionQueueTest, AHelperThatKeepsFailingIsPausedAndThenGetsOneActionAtATime) {
  absl::Time now = absl::UnixEpoch();
  ActionQueue queue([&] { return now; });
  queue.AddBuild("build", 1);
  queue.SetHelpers({{"helper", {.cores = 8, .memory_mb = 8, .attempt_ids = {"build"}}}});
  for (int i = 0; i < 100; ++i) Must(queue.Submit("build", BlobDigest(std::to_string(i)), {}));
  // Takes what the helper is given, ends it all with that exit code, and returns how many actions that was.
  const auto run = [&](int exit_code) {
    const auto taken = queue.Take("helper", Proto<v1::TakeActionsRequest>("ready_attempt_ids: 'build'"), {});
    for (const v1::ActionLease& lease : taken.leases()) {
      v1::FinishActionRequest report;
      report.set_lease_id(lease.id());
      report.mutable_response()->mutable_result()->set_exit_code(exit_code);
      queue.Finish("helper", report);
    }
    return taken.leases_size();
  };
  EXPECT_EQ(run(1), 8);
  EXPECT_EQ(run(1), 3);
  EXPECT_EQ(run(1), 0);
  now += absl::Seconds(30);
  EXPECT_EQ(run(1), 1);
  now += absl::Seconds(30);
  EXPECT_EQ(run(0), 1);
  EXPECT_EQ(run(0), 8);
}

TEST(ActionQueueTest, RefusesOneBuildsExcessAndNoOtherBuilds) {
  ActionQueue queue(absl::Now);
  for (const char* build : {"greedy", "other"}) queue.AddBuild(build, 1);
  for (std::size_t i = 0; i < ActionQueue::kMaxActionsOfBuild; ++i)
    Must(queue.Submit("greedy", BlobDigest(std::to_string(i)), {}));
  EXPECT_TRUE(queue.Submit("greedy", BlobDigest("0"), {}).ok());
  EXPECT_TRUE(absl::IsResourceExhausted(queue.Submit("greedy", BlobDigest("new"), {})));
  EXPECT_TRUE(queue.Submit("other", BlobDigest("new"), {}).ok());
}

}  // namespace
}  // namespace wheelfarm
