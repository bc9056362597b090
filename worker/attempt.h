#pragma once

#include "common/base/cancellation.h"
#include "wheelfarm/v1/workers.pb.h"
#include "worker/coordinator_link.h"
#include "worker/setup.h"
#include "worker/store/housekeeper.h"

namespace wheelfarm {

// Builds or imports, verifies, uploads and reports. It then removes its directory, unless a step failed and that is to
// be kept. Returns the state that it reported, or would have if `stop` had not been raised.
v1::Attempt::State RunAttempt(const v1::Assignment& assignment, const WorkerSetup& setup, Housekeeper& housekeeper,
                              CoordinatorLink& link, const CancellationToken& stop);

}  // namespace wheelfarm
