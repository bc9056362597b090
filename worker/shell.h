#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <vector>

#include "common/base/cancellation.h"
#include "worker/setup.h"

namespace wheelfarm {

// Starts the sandbox of a job's last failed attempt again, and runs `argv` in it, or a shell if that is empty. It has
// the failed step's variables and the allowed hosts, but not the shared cache. Returns the exit status.
absl::StatusOr<int> OpenShell(const WorkerSetup& setup, int64_t job_id, std::vector<std::string> argv,
                              const CancellationToken& stop);

}  // namespace wheelfarm
