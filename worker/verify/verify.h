#pragma once

#include <absl/status/status.h>

#include "worker/verify/custody.h"

namespace wheelfarm {

// Checks the wheel in a new sandbox that has nothing of the build. OK if it is proven, a build failure if a check
// failed, and any other error if one that must pass could not run. `report` says what was done in each case.
absl::Status Verify(const AttemptContext& context, const ProbedToolchain& toolchain, const Candidate& wheel,
                    v1::Report& report);

// Just the GPU check, of a wheel that has passed the others. A build failure too if it could not run.
absl::Status VerifyOnGpu(const AttemptContext& context, const ProbedToolchain& toolchain, const Candidate& wheel,
                         v1::Report& report);

}  // namespace wheelfarm
