// Which worker gets which job, and why a job waits. These are pure functions.
#pragma once

#include <string>
#include <vector>

#include "wheelfarm/v1/job.pb.h"
#include "wheelfarm/v1/machine.pb.h"

namespace wheelfarm {

struct Placement {
  const v1::Job* job;
  const v1::Worker* worker;
  const v1::Toolchain* toolchain;
};

// Gives each job, in order, the best free worker that can build it. A job that none can build holds up no other.
std::vector<Placement> PlaceJobs(const std::vector<const v1::Job*>& waiting,
                                 const std::vector<const v1::Worker*>& workers);

struct Wait {
  std::string reason;
  // Workers are online, and none of them can build it.
  bool blocked = false;
};

Wait ExplainWait(const v1::Job& job, const std::vector<const v1::Worker*>& workers);

}  // namespace wheelfarm
