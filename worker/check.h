#pragma once

#include <absl/status/status.h>

#include "common/base/cancellation.h"
#include "wheelfarm/v1/command.pb.h"
#include "worker/setup.h"

namespace wheelfarm {

// Examines the machine as a worker would use it, and changes nothing. `coordinator` is the outcome of reaching it, or
// null if none was named.
v1::WorkerCheck CheckWorker(const WorkerSetup& setup, const absl::Status* coordinator, const CancellationToken& stop);

}  // namespace wheelfarm
