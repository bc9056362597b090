#pragma once

#include <absl/container/inlined_vector.h>
#include <absl/time/time.h>

#include <array>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "coordinator/db/job_records.h"
#include "coordinator/scheduler/policy/feasibility.h"
#include "coordinator/scheduler/policy/policy.h"

namespace wheelfarm {

// A job that is waiting or running, with the state that exists only in memory.
struct ActiveJob : JobRecord {
  const v1::Attempt& attempt() const { return *job.attempts().rbegin(); }

  EquivalenceClass equivalence_class = 0;
  // These two copy the job's own times, but are shifted when the clock is set.
  absl::Time create_time;
  absl::Time attempt_start;
  // These two apply while the job runs. `is_ending` is set while the end of its attempt is being committed.
  absl::Time lease_end;
  bool is_ending = false;
  // The end of the job's backoff, and the last time when a known worker could get its toolchain.
  absl::Time retry_time = absl::InfinitePast();
  absl::Time last_feasible_time;
  // The worker that is reserved for the job, if any, and how many other jobs have started there since.
  std::string reserved_worker_id;
  int times_overtaken = 0;
  // Forecast sets these two.
  int position = 0;
  absl::Time expected_start = absl::InfiniteFuture();
};

// Priority levels count from 0, which is low.
inline constexpr int kPriorityLevels = 3;
inline int PriorityLevel(const v1::Asker& asker) {
  return asker.priority() == v1::Asker::LOW ? 0 : asker.priority() == v1::Asker::HIGH ? 2 : 1;
}

// A user's active jobs, counted for fair share and quotas. A shared job counts for each user who asked for it.
struct UserUsage {
  struct Counts {
    int jobs = 0;
    int running = 0;
    // When one of these jobs last started or stopped.
    absl::Time last_served = absl::InfinitePast();
  };

  Counts all;
  std::array<Counts, kPriorityLevels> by_level;
};
using UsageByUser = std::map<std::string, UserUsage>;

// Returns a key that two jobs share if one makes the other unnecessary. A build, its preflight and the GPU check of
// each of its wheels have different keys.
std::string WorkKey(const v1::Job& job);

// Returns the job with the needs of its next or running attempt, which are smaller if that only checks a wheel. The
// database stores the needs of the build, for a job that repeats it.
v1::Job WithNeedsOfAttempt(v1::Job job);

// Returns the askers who have not withdrawn. A job that the farm started itself gets one asker with no name.
absl::InlinedVector<const v1::Asker*, 2> AskersOf(const v1::Job& job);

// The active jobs, indexed by id, work, attempt and worker. It is not thread-safe.
class JobTable {
 public:
  explicit JobTable(const Policy& policy) : policy_(policy) {}

  // Adds the job, or replaces the one with its id. A job that has ended is removed instead, and null is returned.
  const ActiveJob* Put(JobRecord record, absl::Time now);

  // Shifts every deadline, after the clock has been set.
  void ShiftTimes(absl::Duration jump);

  // These return null if no active job matches.
  ActiveJob* Find(int64_t id);
  ActiveJob* FindByWork(const std::string& key) { return Find(by_work_, key); }
  ActiveJob* FindByAttempt(const std::string& attempt_id) { return Find(by_attempt_, attempt_id); }

  // These return jobs in the order of their ids.
  std::vector<ActiveJob*> OnWorker(const std::string& worker_id);
  std::vector<ActiveJob*> Waiting() { return Select(/*running=*/false); }
  std::vector<ActiveJob*> Running() { return Select(/*running=*/true); }

  std::size_t size() const { return jobs_.size(); }
  std::size_t running_count() const { return by_attempt_.size(); }
  const UsageByUser& usage_by_user() const { return usage_by_user_; }
  UserUsage UsageOf(const std::string& user) const;

 private:
  ActiveJob* Find(const std::map<std::string, int64_t>& index, const std::string& key);
  std::vector<ActiveJob*> Select(bool running);
  void Index(const ActiveJob& active, absl::Time now);
  void Unindex(const ActiveJob& active, absl::Time now);
  void Count(const ActiveJob& active, int step, absl::Time now);

  const Policy& policy_;
  std::map<int64_t, ActiveJob> jobs_;
  std::map<std::string, int64_t> by_work_;
  std::map<std::string, int64_t> by_attempt_;
  std::set<std::pair<std::string, int64_t>> by_worker_;
  UsageByUser usage_by_user_;
};

}  // namespace wheelfarm
