#pragma once

#include <absl/container/flat_hash_set.h>

#include <array>
#include <optional>
#include <queue>
#include <string>
#include <tuple>
#include <vector>

#include "coordinator/scheduler/policy/job_table.h"

namespace wheelfarm {

// Iterates over the waiting jobs in the order in which they should start. It reads no clock.
//
// Each user has a queue for each priority, oldest job first. The next job comes from a queue of the highest priority;
// among those, from the user with the fewest running jobs; and then from the user served longest ago. A queue's
// priority rises only while none of its jobs is running, so an old matrix never outranks a new job.
class FairShareQueue {
 public:
  // `waiting` must be in the order of the jobs' ids.
  FairShareQueue(const std::vector<ActiveJob*>& waiting, const UsageByUser& usage_by_user, const Policy& policy,
                 absl::Time now);

  // Returns null after the last job. A shared job is returned once. Users at their quota of running jobs are skipped.
  ActiveJob* Next();

  // Returns the user from whose queue the last job came.
  const std::string& user() const { return users_[*current_].name; }
  // Counts the last job as running, which moves its user back.
  void RecordStart();

 private:
  struct UserQueue {
    std::vector<ActiveJob*> jobs;
    std::size_t next = 0;
  };
  struct User {
    std::string name;
    UserUsage usage;
    std::array<UserQueue, kPriorityLevels> queues;
    // The level of the queue that goes next.
    int level = 0;
  };
  // The smallest rank goes first. Its last element is the user's index.
  using Rank = std::tuple<int, int, absl::Time, int64_t, std::size_t>;

  int AgedLevel(const User& user, int level) const;
  void PushUser(std::size_t index);

  const Policy& policy_;
  const absl::Time now_;
  std::vector<User> users_;
  std::priority_queue<Rank, std::vector<Rank>, std::greater<>> ranks_;
  std::optional<std::size_t> current_;
  absl::flat_hash_set<const ActiveJob*> returned_shared_jobs_;
};

// Returns whether every user who asked for the job is at the quota of running jobs.
bool IsOverRunningQuota(const v1::Job& job, const JobTable& jobs, const Policy& policy);

}  // namespace wheelfarm
