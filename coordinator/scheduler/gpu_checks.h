#pragma once

#include <absl/status/status.h>

#include <map>
#include <set>
#include <string>

#include "coordinator/scheduler/scheduler.h"

namespace wheelfarm {

// Has each wheel that no GPU has run checked, once a worker is online whose GPU can run it. A job exists only while
// there is such a worker, so a lab without one has no queue of hopeless jobs. Not thread-safe.
class GpuChecks {
 public:
  // A check that could not run is tried again when another such worker is online, or after this long.
  static constexpr absl::Duration kPause = absl::Hours(6);

  GpuChecks(Database& database, Scheduler& scheduler, Clock clock)
      : database_(database), scheduler_(scheduler), clock_(std::move(clock)) {}

  // Call it about once a second.
  absl::Status Tick();

 private:
  struct Try {
    absl::Time time = absl::InfinitePast();
    // Those that had a GPU for it, and have been online since.
    std::set<std::string> workers;
  };

  absl::Status Consider(const v1::Wheel& wheel, const std::vector<v1::Worker>& workers, absl::Time now);

  Database& database_;
  Scheduler& scheduler_;
  const Clock clock_;
  // By the wheel's id.
  std::map<std::string, Try> tries_;
  // What the last round saw, since most seconds bring no change.
  std::string last_seen_;
};

}  // namespace wheelfarm
