#pragma once

#include <absl/status/statusor.h>

#include <string>

#include "wheelfarm/v1/machine.pb.h"
#include "worker/build/logged_sandbox.h"

namespace wheelfarm {

// As many compiles as there are cores and memory for, within the assignment's own limit.
int ParallelJobs(const v1::Machine& machine, const v1::Assignment& assignment);

// Runs the spec's plan in one sandbox, moves the wheel to `destination`, and removes the rest.
absl::Status BuildWheel(const AttemptContext& context, const std::string& cache_url, int jobs,
                        const fs::path& destination);

}  // namespace wheelfarm
