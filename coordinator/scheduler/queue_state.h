#pragma once

#include <absl/time/time.h>

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "common/base/clock.h"
#include "common/base/mutex.h"
#include "coordinator/scheduler/policy/scheduler_view.h"
#include "wheelfarm/v1/workers.pb.h"

namespace wheelfarm {

// What an autoscaler tells the scheduler about the workers that it can start.
struct AutoscalerState {
  // Returns whether starting a worker could get the job running.
  bool Helps(const v1::Job& job) const { return job.needs().memory_mb() <= memory_mb && !declined.contains(job.id()); }
  // Returns what to add to the waiting reason of a job that lacks a worker.
  std::string NoteFor(const v1::Job& job) const;

  // The memory of each worker that it starts.
  int64_t memory_mb = 0;
  // What it is doing, such as waiting for an allocation.
  std::string status;
  // The jobs that its last worker could not take, each with the reason.
  std::map<int64_t, std::string> declined;
  // Explains that its workers have less memory than a job needs.
  std::function<std::string(int64_t needed_mb)> explain_too_small;
};

// The scheduler's state in memory. Scheduler changes it and QueueReader reads it; nothing else uses it.
struct QueueState {
  QueueState(Clock clock, Clock steady_clock, const Policy& policy, Holds holds, DurationEstimator durations);

  // Reads the clock. If the clock has been set since the last call, every deadline is first shifted by as much.
  absl::Time Now() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex);

  SchedulerView ViewAt(absl::Time now) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex) {
    return {policy, jobs, registry.index(), feasibility, durations, now};
  }

  // Returns false while workers may be yet to reconnect, or an autoscaler may start others.
  bool KnowsAllWorkers(absl::Time now) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex) {
    return now >= reconnect_grace_end && !autoscaler;
  }

  // Returns whether this Sync ends attempts, because the worker is leaving or has restarted.
  bool SyncEndsAttempts(const v1::SyncRequest& request, const std::string& worker_id)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex);

  // These bring the jobs' positions and expected starts up to date: at once if the queue is short, and otherwise
  // every few seconds.
  void ForecastIfShort(absl::Time now) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex);
  void ForecastIfDue(absl::Time now) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex);

  // Returns the job as users see it, with why it waits and when it should start and end.
  v1::Job Describe(const ActiveJob& active, absl::Time now) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex);

  const Clock clock;
  const Clock steady_clock;
  const Policy policy;

  Mutex mutex;
  // How far `clock` was ahead of `steady_clock` when it was last set.
  absl::Duration skew ABSL_GUARDED_BY(mutex);
  JobTable jobs ABSL_GUARDED_BY(mutex){policy};
  WorkerRegistry registry ABSL_GUARDED_BY(mutex);
  LayerInventory inventory ABSL_GUARDED_BY(mutex);
  FeasibilityCache feasibility ABSL_GUARDED_BY(mutex){inventory};
  DurationEstimator durations ABSL_GUARDED_BY(mutex);
  std::optional<AutoscalerState> autoscaler ABSL_GUARDED_BY(mutex);
  // After a restart, workers may be yet to reconnect until this time.
  absl::Time reconnect_grace_end ABSL_GUARDED_BY(mutex) = absl::InfinitePast();
  // Why the last placement could not be committed, or OK.
  absl::Status placement_error ABSL_GUARDED_BY(mutex);
  // The jobs or the workers have changed since the last forecast.
  bool is_forecast_stale ABSL_GUARDED_BY(mutex) = true;
  absl::Time forecast_time ABSL_GUARDED_BY(mutex) = absl::InfinitePast();
};

}  // namespace wheelfarm
