// Prepares a wheel for its checks.
#pragma once

#include <absl/status/statusor.h>

#include <string>

#include "common/base/cancellation.h"
#include "wheelfarm/v1/workers.pb.h"
#include "worker/verify/verify.h"

namespace wheelfarm {

// Inspects the wheel at `path`, with `scratch` for temporary files. A malformed wheel is not an error.
absl::StatusOr<WheelUnderTest> InspectForChecks(const fs::path& path, const Catalog& catalog, const fs::path& scratch,
                                                const CancellationToken& stop);

// Rewrites the well-formed wheel at `path` with the assignment's variant, build number and CUDA packages, and with a
// platform tag that is true. Returns the wheel's new metadata.
absl::StatusOr<WheelInfo> LabelWheel(const fs::path& path, const WheelInfo& info, const v1::Requirements& needs,
                                     const v1::Assignment& assignment, const std::string& toolchain_glibc);

}  // namespace wheelfarm
