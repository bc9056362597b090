#pragma once

#include <absl/status/statusor.h>

#include "wheelfarm/v1/job.pb.h"
#include "worker/attempt_context.h"
#include "worker/toolchain/probe.h"

namespace wheelfarm {

// Gives the wheel its label and checks it, in a new sandbox that has nothing of the build. Returns the labelled wheel's
// path if it is proven, and a build failure if it is not. `report` says what was done in either case.
absl::StatusOr<fs::path> LabelAndVerify(const AttemptContext& context, const ProbedToolchain& toolchain,
                                        const fs::path& wheel, v1::Report& report);

}  // namespace wheelfarm
