#include "coordinator/scheduler/policy/worker_registry.h"

#include <gtest/gtest.h>

#include "coordinator/scheduler/policy/feasibility.h"

namespace wheelfarm {
namespace {

TEST(WorkerRegistryTest, ALeaseCountsInFullWhileTheWorkerReportsASmallerShareOfTheSameJob) {
  const Policy policy;
  WorkerRegistry registry(policy, {});
  v1::Worker reported;
  v1::Share& earlier = *reported.add_shares();
  earlier.set_job_id(5);
  earlier.set_cores(1);
  v1::Share leased = earlier;
  leased.set_cores(4);
  leased.set_memory_mb(8000);

  registry.RecordHeartbeat("id", reported, "run", "token", {leased}, absl::UnixEpoch());

  const WorkerLoad load = WorkerLoad::Of(registry.Find("id")->worker);
  EXPECT_EQ(load.jobs, 1);
  EXPECT_EQ(load.cores, 4);
  EXPECT_EQ(load.memory_mb, 8000);
}

}  // namespace
}  // namespace wheelfarm
