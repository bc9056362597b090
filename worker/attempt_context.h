#pragma once

#include <absl/status/status.h>
#include <absl/time/time.h>

#include "wheelfarm/v1/workers.pb.h"
#include "wheelfarm/worker/failed_step.pb.h"
#include "worker/build/attempt_log.h"
#include "worker/coordinator_link.h"
#include "worker/setup.h"

namespace wheelfarm {

// What every part of an attempt works with.
struct AttemptContext {
  const v1::Assignment& assignment;
  const WorkerSetup& setup;
  CoordinatorLink& link;
  // The attempt's own. Its input/ is shown to the sandboxes.
  fs::path directory;
  absl::Time deadline;
  AttemptLog& log;
  const CancellationToken& stop;
  // The last that a sandbox with the job's toolchain ran.
  worker::FailedStep& last_step;
  // What is known so far of how its wheel is made.
  v1::BuildRecord& record;

  fs::path input() const { return directory / "input"; }

  // What a build needs is an estimate, and the limit is for one that runs away.
  int64_t disk_limit_mb() const {
    return setup.config.disk_limit_mb > 0 ? setup.config.disk_limit_mb : 4 * assignment.needs().disk_mb();
  }
};

// An error that is the build's or the wheel's own, so another try would end the same. Any other is the worker's.
inline absl::Status BuildFailure(absl::string_view message) { return absl::FailedPreconditionError(message); }
inline bool IsBuildFailure(const absl::Status& status) { return absl::IsFailedPrecondition(status); }

}  // namespace wheelfarm
