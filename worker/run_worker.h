#pragma once

#include <absl/status/status.h>

#include <functional>

#include "worker/client/coordinator_client.h"
#include "worker/config/setup.h"

namespace wheelfarm {

// Probes the toolchains, joins the farm as `worker`, calls `on_joined`, and runs the jobs that it is assigned. It
// returns after `max_idle` without a job, or when `stop` is cancelled, and then hands back the jobs in progress. Once
// it has joined, it waits out any outage of the coordinator.
absl::Status RunWorker(v1::Worker worker, const WorkerSetup& setup, CoordinatorClient& client,
                       const CancellationToken& stop, absl::Duration max_idle, const std::function<void()>& on_joined);

}  // namespace wheelfarm
