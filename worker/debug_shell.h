#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <vector>

#include "common/base/cancellation.h"
#include "worker/config/setup.h"

namespace wheelfarm {

// Restarts the sandbox of a job's last failed attempt, and runs `argv` in it, or a shell if `argv` is empty. The
// sandbox has the failed step's variables and allowed hosts, but not the shared cache. Returns the exit status.
absl::StatusOr<int> OpenShell(const WorkerSetup& setup, int64_t job_id, std::vector<std::string> argv,
                              const CancellationToken& stop);

}  // namespace wheelfarm
