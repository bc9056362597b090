#pragma once

#include <absl/status/statusor.h>

#include <string>

#include "wheelfarm/v1/machine.pb.h"
#include "worker/attempt_context.h"
#include "worker/build/cache_access.h"
#include "worker/toolchain/probe.h"

namespace wheelfarm {

// Runs the spec's plan in one sandbox, and moves the wheel to `destination`. A preflight stops after the fetch step.
absl::Status BuildWheel(const AttemptContext& context, const ProbedToolchain& toolchain, CacheAccess& cache,
                        const fs::path& destination);

}  // namespace wheelfarm
