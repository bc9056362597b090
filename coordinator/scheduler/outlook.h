#pragma once

#include "coordinator/scheduler/active_jobs.h"
#include "coordinator/scheduler/durations.h"
#include "coordinator/scheduler/roster.h"

namespace wheelfarm {

// All that a decision is made from. The functions that take it read no clock and no disk, and commit nothing.
struct Outlook {
  const Policy& policy;
  ActiveJobs& jobs;
  const Crews& crews;
  FitTable& fits;
  const Durations& durations;
  absl::Time now;
};

}  // namespace wheelfarm
