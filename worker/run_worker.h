#pragma once

#include <absl/status/status.h>

#include <functional>
#include <string>

#include "worker/attempt.h"

namespace wheelfarm {

// Probes the toolchains, joins the farm as `worker`, calls `on_joined`, and runs the jobs that it is given until it has
// had none for `max_idle`, or until `stop`; those in progress are then handed back. Once it has joined, it waits for a
// coordinator that is away.
absl::Status RunWorker(v1::Worker worker, const WorkerSetup& setup, CoordinatorLink& link,
                       const CancellationToken& stop, absl::Duration max_idle, const std::function<void()>& on_joined);

}  // namespace wheelfarm
