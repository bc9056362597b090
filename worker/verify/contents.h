// Whether what inspection found is what the spec asks for. These are pure functions.
#pragma once

#include <absl/status/statusor.h>

#include <string>

#include "common/wheel/wheel_file.h"
#include "wheelfarm/v1/inspection.pb.h"
#include "wheelfarm/v1/spec.pb.h"

namespace wheelfarm {

// Returns what was shown, or INVALID_ARGUMENT with what is wrong.
absl::StatusOr<std::string> JudgeContents(const WheelInfo& info, const v1::Inspection& found, const v1::Spec& spec);

// A platform tag that tells pip the truth about the wheel's glibc; empty if its own will do. The wheel is to be
// installed under `toolchain_glibc`.
std::string TruePlatformTag(const WheelInfo& info, const v1::Requirements& needs, const std::string& toolchain_glibc);

}  // namespace wheelfarm
