#pragma once

#include "common/base/cancellation.h"
#include "wheelfarm/v1/workers.pb.h"
#include "worker/client/coordinator_client.h"
#include "worker/config/setup.h"
#include "worker/local_store/disk_manager.h"

namespace wheelfarm {

// Runs one attempt at a job: it builds or imports a wheel, uploads it, verifies it and reports the outcome. It then
// removes its directory, unless a step failed and failed attempts are retained for debugging. Returns the state that it
// reported, or would have reported if `stop` had not been cancelled.
v1::Attempt::State RunAttempt(const v1::Assignment& assignment, const WorkerSetup& setup, DiskManager& disk_manager,
                              CoordinatorClient& client, const CancellationToken& stop);

}  // namespace wheelfarm
