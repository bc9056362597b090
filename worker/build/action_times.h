// Finds the slowest actions and the critical path in Bazel's profile.
#pragma once

#include <absl/status/status.h>

#include "common/base/files.h"
#include "wheelfarm/v1/job.pb.h"

namespace wheelfarm {

// Sets the critical path and the slowest actions of `profile`, and leaves its other fields alone. An action's time is
// that of its own processes, without its wait for a core or a helper, wherever Bazel tells the two apart. The trace is
// untrusted, and memory is bounded whatever it has. The errors are those of VisitTraceEvents.
absl::Status ReadActionTimes(const fs::path& trace, v1::BuildProfile& profile);

}  // namespace wheelfarm
