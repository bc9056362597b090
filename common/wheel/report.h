// What a wheel must have been shown to do before it is published.
#pragma once

#include <absl/status/status.h>

#include <array>

#include "common/wheel/wheel_file.h"
#include "wheelfarm/v1/job.pb.h"

namespace wheelfarm {

inline constexpr const char* kContentsCheck = "contents";
inline constexpr const char* kInstallCheck = "install";
inline constexpr const char* kImportCheck = "import";
inline constexpr const char* kMatmulCheck = "matmul";
inline constexpr const char* kGpuCheck = "gpu";

// In the order in which they run.
inline constexpr std::array kRequiredChecks = {kContentsCheck, kInstallCheck, kImportCheck, kMatmulCheck};

// OK if no check failed and every required one passed; otherwise INVALID_ARGUMENT with the reason.
absl::Status CheckProven(const v1::Report& report);

// OK if the wheel's name, public version, Python and platform are the spec's; otherwise INVALID_ARGUMENT.
absl::Status CheckMatchesSpec(const WheelInfo& wheel, const v1::Spec& spec);

// What pip is to be given beside the wheel. Old releases do not limit their dependencies, and fail with today's.
std::vector<std::string> RequirementsBeside(const v1::Wheel& wheel);

}  // namespace wheelfarm
