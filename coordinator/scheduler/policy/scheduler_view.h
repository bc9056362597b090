#pragma once

#include "coordinator/scheduler/policy/duration_estimator.h"
#include "coordinator/scheduler/policy/job_table.h"
#include "coordinator/scheduler/policy/worker_registry.h"

namespace wheelfarm {

// The state that a scheduling decision is made from. Functions that take it read no clock or disk, and commit nothing.
struct SchedulerView {
  const Policy& policy;
  JobTable& jobs;
  const WorkerIndex& index;
  FeasibilityCache& feasibility;
  const DurationEstimator& durations;
  absl::Time now;
};

}  // namespace wheelfarm
