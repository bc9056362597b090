// Compares what inspection found in a wheel with what its spec asks for. These are pure functions.
#pragma once

#include <absl/status/statusor.h>

#include <string>

#include "common/wheel/wheel_file.h"
#include "wheelfarm/v1/inspection.pb.h"
#include "wheelfarm/v1/spec.pb.h"

namespace wheelfarm {

// Returns a summary of the contents, or INVALID_ARGUMENT with what is wrong.
absl::StatusOr<std::string> ValidateContents(const WheelInfo& info, const v1::Inspection& found, const v1::Spec& spec);

// Returns a platform tag that states the glibc which the wheel really needs, or an empty string if its own tag will do.
// The wheel must stay installable under `toolchain_glibc`.
std::string CorrectedPlatformTag(const WheelInfo& info, const v1::Requirements& needs,
                                 const std::string& toolchain_glibc);

}  // namespace wheelfarm
