#pragma once

#include <absl/container/inlined_vector.h>
#include <absl/time/time.h>

#include <array>
#include <condition_variable>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "coordinator/db/job_records.h"
#include "coordinator/scheduler/feasibility_cache.h"
#include "coordinator/scheduler/policy.h"

namespace wheelfarm {

// A job that is waiting or running, with what is known of it only in memory.
struct ActiveJob : JobRecord {
  const v1::Attempt& attempt() const { return *job.attempts().rbegin(); }

  Kind kind = 0;
  // These two are its own times, but move when the clock is set.
  absl::Time create_time;
  absl::Time attempt_start;
  // While it runs.
  absl::Time lease_end;
  // The end of its attempt is on its way to the disk.
  bool is_ending = false;
  // While it waits: the end of its backoff, and when a worker was last known that could get its toolchain.
  absl::Time retry_time = absl::InfinitePast();
  absl::Time last_feasible_time;
  // The worker that is kept for it, if any, and how many other jobs have started there since.
  std::string reserved_worker_id;
  int times_overtaken = 0;
  // From the last forecast.
  int position = 0;
  absl::Time expected_start = absl::InfiniteFuture();
  // For its watchers.
  int64_t revision = 0;
  std::shared_ptr<std::condition_variable> changed;
};

// A priority, from 0 for low.
inline constexpr int kLevels = 3;
inline int LevelOf(const v1::Asker& asker) {
  return asker.priority() == v1::Asker::LOW ? 0 : asker.priority() == v1::Asker::HIGH ? 2 : 1;
}

// What a user has of the farm. A shared job counts for each who wants it.
struct UserUsage {
  struct Part {
    int jobs = 0;
    int running = 0;
    // When one of them last started or stopped.
    absl::Time last_served = absl::InfinitePast();
  };

  Part all;
  std::array<Part, kLevels> by_level;
};
using UsageByUser = std::map<std::string, UserUsage>;

// A build, its preflight and the GPU check of each of its wheels are different work.
std::string WorkKey(const v1::Job& job);

// With the needs of its next or present attempt. The database keeps those of the build, for a job that repeats it.
v1::Job AsItIsPlaced(v1::Job job);

// Those who have not withdrawn. The farm's own jobs have one with no name.
absl::InlinedVector<const v1::Asker*, 2> AskersOf(const v1::Job& job);

// The waiting and running jobs, and the ways to find them. Not thread-safe.
class ActiveJobs {
 public:
  explicit ActiveJobs(const Policy& policy) : policy_(policy) {}

  // In place of the job with its id, whose watchers it wakes. One that has ended is dropped, and null returned.
  const ActiveJob* Put(JobRecord record, absl::Time now);
  // Wakes its watchers.
  void NotifyWatchers(ActiveJob& active);

  // Moves every deadline, since the clock has jumped by that much.
  void ShiftTimes(absl::Duration jump);

  // Null if there is none.
  ActiveJob* Find(int64_t id);
  ActiveJob* OfWork(const std::string& key) { return Find(by_work_, key); }
  ActiveJob* OfAttempt(const std::string& attempt_id) { return Find(by_attempt_, attempt_id); }

  // These go by id.
  std::vector<ActiveJob*> On(const std::string& worker_id);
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
  int64_t last_revision_ = 0;
};

}  // namespace wheelfarm
