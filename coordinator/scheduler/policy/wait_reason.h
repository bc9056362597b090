// Explains why a job waits, and estimates for how long.
#pragma once

#include <optional>
#include <string>

#include "coordinator/scheduler/policy/scheduler_view.h"

namespace wheelfarm {

struct WaitReason {
  std::string reason;
  // What a person could do about it, if anything.
  std::string advice;
  // One more worker might start the job at once.
  bool wants_worker = false;
  // Workers are online, and none of them can build the job.
  bool blocked = false;
  // The job waits only for a worker to be free.
  bool is_queued = false;
};

WaitReason ExplainWait(const ActiveJob& active, const SchedulerView& view);

// Returns the reason if workers are online and no worker, online or not, has the job's toolchain or can get it.
std::optional<std::string> WhyNoToolchain(const ActiveJob& active, const SchedulerView& view);

// Sets the position and expected start of each waiting job. It assumes that each running job's slot goes to the next
// job that its worker can build, and that nobody submits more.
void Forecast(const SchedulerView& view);

}  // namespace wheelfarm
