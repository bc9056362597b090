// Which worker gets which job, and why a job waits. These are pure functions.
#pragma once

#include <string>
#include <vector>

#include "coordinator/scheduler/outfit.h"
#include "wheelfarm/v1/job.pb.h"
#include "wheelfarm/v1/machine.pb.h"

namespace wheelfarm {

struct Placement {
  const v1::Job* job;
  const v1::Worker* worker;
  v1::Supply supply;
  v1::Share share;
};

// Gives each job, in order, the best worker that has room for it. A job that none can build holds up no other. One that
// would prepare a layer waits while another is preparing it.
std::vector<Placement> PlaceJobs(const std::vector<const v1::Job*>& waiting,
                                 const std::vector<const v1::Worker*>& workers, const Stock& stock);

struct Wait {
  std::string reason;
  // Workers are online, and none of them can build it.
  bool blocked = false;
};

Wait ExplainWait(const v1::Job& job, const std::vector<const v1::Worker*>& workers, const Stock& stock);

// Why the job's toolchain cannot come, if workers are online and no worker, online or not, has it or can get it.
std::optional<std::string> WhyNoToolchain(const v1::Job& job, const std::vector<const v1::Worker*>& workers,
                                          const Stock& stock);

}  // namespace wheelfarm
