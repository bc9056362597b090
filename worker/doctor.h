#pragma once

#include <absl/status/status.h>

#include "common/base/cancellation.h"
#include "wheelfarm/v1/command.pb.h"
#include "worker/config/setup.h"

namespace wheelfarm {

// Examines whether this machine can be a worker, and changes nothing. `coordinator` is the outcome of calling the
// coordinator, or null if none was named.
v1::WorkerCheck CheckWorker(const WorkerSetup& setup, const absl::Status* coordinator, const CancellationToken& stop);

}  // namespace wheelfarm
