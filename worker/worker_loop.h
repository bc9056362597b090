#pragma once

#include <absl/status/status.h>

#include <functional>
#include <string>

#include "worker/attempt.h"

namespace wheelfarm {

struct WorkerIdentity {
  std::string id;
  std::string name;
};

// Probes the toolchains, joins the farm, calls `on_joined`, and runs one job at a time until `stop`; a job in progress
// is then handed back. Once it has joined, it waits for a coordinator that is away for as long as it takes.
absl::Status RunWorker(const WorkerIdentity& identity, const WorkerSetup& setup, const HostPort& coordinator,
                       CoordinatorLink& link, const StopFlag& stop, const std::function<void()>& on_joined);

}  // namespace wheelfarm
