// Why a job waits, and for how long.
#pragma once

#include <optional>
#include <string>

#include "coordinator/scheduler/scheduler_view.h"

namespace wheelfarm {

struct Wait {
  std::string reason;
  // What a person could do about it, if anything.
  std::string advice;
  // Another worker might start on it at once.
  bool wants_worker = false;
  // Workers are online, and none of them can build it.
  bool blocked = false;
  // Only the lack of a free worker is in its way.
  bool is_in_line = false;
};

Wait ExplainWait(const ActiveJob& active, const SchedulerView& view);

// Why the job's toolchain cannot come, if workers are online and no worker, online or not, has it or can get it.
std::optional<std::string> WhyNoToolchain(const ActiveJob& active, const SchedulerView& view);

// Sets the position and expected start of each waiting job. It takes each running job's place to go to the next job
// that its worker can build, and nobody to submit more.
void Forecast(const SchedulerView& view);

}  // namespace wheelfarm
