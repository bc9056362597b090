#pragma once

#include "coordinator/scheduler/active_jobs.h"
#include "coordinator/scheduler/duration_estimator.h"
#include "coordinator/scheduler/worker_registry.h"

namespace wheelfarm {

// All that a decision is made from. The functions that take it read no clock and no disk, and commit nothing.
struct SchedulerView {
  const Policy& policy;
  ActiveJobs& jobs;
  const WorkerIndex& index;
  FeasibilityCache& fits;
  const DurationEstimator& durations;
  absl::Time now;
};

}  // namespace wheelfarm
