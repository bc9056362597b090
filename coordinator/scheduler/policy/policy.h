#pragma once

#include <absl/time/time.h>

#include <algorithm>

#include "common/base/backoff.h"

namespace wheelfarm {

// The scheduler's settings, from the coordinator's config.
struct Policy {
  // A job moves to another worker after its own has been silent this long.
  absl::Duration lease = absl::Minutes(2);
  // A job waits this long for a toolchain that no worker can get, since a worker that can may be yet to connect.
  absl::Duration toolchain_wait = absl::Minutes(10);
  // The pause before the first retry.
  absl::Duration retry = absl::Seconds(10);
  // Waiting this long raises a priority by one level.
  absl::Duration ageing = absl::Hours(6);
  // A job fails once this many of its attempts were lost or met a fault of their worker.
  int max_faults = 3;
  // Each user's quotas of active jobs, of those with high priority, and of running jobs (0 for no limit).
  int jobs_per_user = 5000;
  int high_per_user = 3;
  int running_per_user = 0;

  // Returns how long the answer to a Sync may be delayed without putting the lease at risk.
  absl::Duration sync_interval() const { return std::min(lease / 4, absl::Seconds(10)); }
  // Returns how long a silent worker retains a job that no other could take. A laptop may sleep through a night.
  absl::Duration max_silence() const { return std::max(lease, absl::Hours(24)); }
  Backoff backoff() const { return {.first = retry, .factor = 6, .max = absl::Hours(1)}; }
};

}  // namespace wheelfarm
