#pragma once

#include <absl/container/flat_hash_set.h>

#include <array>
#include <optional>
#include <queue>
#include <string>
#include <tuple>
#include <vector>

#include "coordinator/scheduler/active_jobs.h"

namespace wheelfarm {

// Gives waiting jobs in their turn. It reads no clock.
//
// Each user has a line for each priority, oldest first. The next job is from a line of the highest priority; among
// those, of the user with the fewest running jobs; and then of the one served longest ago. A line's priority rises
// while none of its jobs is running, so an old matrix never outranks a new job.
class FairShareQueue {
 public:
  // `waiting` goes by id.
  FairShareQueue(const std::vector<ActiveJob*>& waiting, const UsageByUser& usage_by_user, const Policy& policy,
                 absl::Time now);

  // Null after the last. A shared job comes once. Users who have reached their quota of running jobs are passed over.
  ActiveJob* Next();

  // These are about the last that Next gave: whose turn it was, and that it will run.
  const std::string& user() const { return users_[*current_].name; }
  void RecordStart();

 private:
  struct Line {
    std::vector<ActiveJob*> jobs;
    std::size_t next = 0;
  };
  struct User {
    std::string name;
    UserUsage usage;
    // By level.
    std::array<Line, kLevels> lines;
    // Of the line that goes next.
    int level = 0;
  };
  // The least goes first. It ends with the user's index.
  using Rank = std::tuple<int, int, absl::Time, int64_t, std::size_t>;

  int AgedLevel(const User& user, int level) const;
  void Enter(std::size_t index);

  const Policy& policy_;
  const absl::Time now_;
  std::vector<User> users_;
  std::priority_queue<Rank, std::vector<Rank>, std::greater<>> ranks_;
  std::optional<std::size_t> current_;
  absl::flat_hash_set<const ActiveJob*> shared_and_given_;
};

// Whether each who wants the job has as many running as the quota allows.
bool IsOverQuota(const v1::Job& job, const ActiveJobs& jobs, const Policy& policy);

}  // namespace wheelfarm
