#pragma once

#include <absl/status/status.h>

#include <map>
#include <set>
#include <string>

#include "coordinator/scheduler/scheduler.h"

namespace wheelfarm {

// Starts the GPU check of each wheel that no GPU has run, once a worker is online whose GPU can run it. Such a job
// exists only while there is such a worker, so a lab without one has no queue of jobs that can never start. It is not
// thread-safe.
class GpuChecks {
 public:
  // A check that could not run is tried again when another such worker is online, or after this long.
  static constexpr absl::Duration kPause = absl::Hours(6);

  GpuChecks(Database& database, Scheduler& scheduler, Clock clock)
      : database_(database), scheduler_(scheduler), clock_(std::move(clock)) {}

  // Call it about once a second.
  absl::Status Tick();

 private:
  struct LastTry {
    absl::Time time = absl::InfinitePast();
    // The workers that had a matching GPU, and have been online since.
    std::set<std::string> workers;
  };

  absl::Status StartIfDue(const v1::Wheel& wheel, const std::vector<v1::Worker>& workers, absl::Time now);

  Database& database_;
  Scheduler& scheduler_;
  const Clock clock_;
  // The key is the wheel's id.
  std::map<std::string, LastTry> tries_;
  // A summary of what the last Tick saw, since most seconds bring no change.
  std::string last_seen_;
};

}  // namespace wheelfarm
