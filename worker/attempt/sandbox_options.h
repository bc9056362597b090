#pragma once

#include "wheelfarm/v1/workers.pb.h"
#include "worker/config/setup.h"
#include "worker/steps/step_sandbox.h"

namespace wheelfarm {

// Returns the settings of the sandboxes that work for an attempt in `directory`.
SandboxOptions SandboxOptionsFor(const v1::Assignment& assignment, const WorkerSetup& setup, const fs::path& directory);

}  // namespace wheelfarm
