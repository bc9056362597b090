#pragma once

#include <absl/status/status.h>

#include <functional>
#include <string>

#include "common/base/cancellation.h"
#include "common/net/address.h"

namespace wheelfarm::load {

// Makes a worker's calls on a connection of its own, until `stop`, and builds nothing. It calls `on_job` as it hears of
// each. If it `finishes`, each succeeds at once, so they must be preflights. Otherwise it keeps them, and sends a line
// of log as often as the coordinator allows.
absl::Status RunStandInWorker(const HostPort& address, const std::string& token, int number, bool finishes,
                              const CancellationToken& stop, const std::function<void()>& on_job);

}  // namespace wheelfarm::load
