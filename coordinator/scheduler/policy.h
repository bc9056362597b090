#pragma once

#include <absl/time/time.h>

#include <algorithm>

namespace wheelfarm {

// What an administrator may choose of the scheduler's ways.
struct Policy {
  // How long a worker may be silent before its job moves to another.
  absl::Duration lease = absl::Minutes(2);
  // How long a job waits for a toolchain that no worker can get. Those that can may be yet to connect.
  absl::Duration toolchain_wait = absl::Minutes(10);
  // Before the first retry.
  absl::Duration retry = absl::Seconds(10);
  // Waiting this long raises a priority by one.
  absl::Duration ageing = absl::Hours(6);
  // A job fails once this many of its attempts were lost or met a fault of their worker.
  int max_faults = 3;
  // A user's quotas: of jobs that have not ended, of those with high priority, and of running ones (0 for any number).
  int jobs_per_user = 5000;
  int high_per_user = 3;
  int running_per_user = 0;

  // How long a Sync may be held back without putting the lease at risk.
  absl::Duration sync_interval() const { return std::min(lease / 4, absl::Seconds(10)); }
  // How long a silent worker keeps a job that no other could take. A laptop may sleep through a night.
  absl::Duration max_silence() const { return std::max(lease, absl::Hours(24)); }

  // The pause after so many failures in a row.
  absl::Duration Backoff(int failures) const {
    absl::Duration pause = retry;
    for (int i = 1; i < failures && pause < absl::Hours(1); ++i) pause *= 6;
    return std::min(pause, std::max(retry, absl::Hours(1)));
  }
};

}  // namespace wheelfarm
