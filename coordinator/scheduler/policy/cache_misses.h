// Explains why a build had to run actions, from what the farm built before it.
#pragma once

#include <string>
#include <vector>

#include "coordinator/db/earlier_builds.h"
#include "wheelfarm/v1/job.pb.h"

namespace wheelfarm {

// Returns the `cache_miss_reason` of the job's last attempt, which ended with `progress`. It is empty unless Bazel is
// known to have run actions. Anyone who may read the job may read the reason, so that never names or describes a job
// with uploaded code, unless that job has the same spec.
std::string ExplainCacheMisses(const v1::Job& job, const v1::Progress& progress,
                               const std::vector<EarlierBuild>& earlier);

}  // namespace wheelfarm
