// What a wheel must have been shown to do before it is published.
#pragma once

#include <absl/status/status.h>

#include <array>

#include "common/wheel/wheel_file.h"
#include "wheelfarm/v1/wheel.pb.h"

namespace wheelfarm {

inline constexpr const char* kContentsCheck = "contents";
inline constexpr const char* kInstallCheck = "install";
inline constexpr const char* kImportCheck = "import";
inline constexpr const char* kMatmulCheck = "matmul";
inline constexpr const char* kModelCheck = "model";
inline constexpr const char* kLibrariesCheck = "libraries";
inline constexpr const char* kEmulationCheck = "emulation";
inline constexpr const char* kGpuCheck = "gpu";

// Every wheel must pass these.
inline constexpr std::array kRequiredChecks = {kContentsCheck, kInstallCheck, kImportCheck, kMatmulCheck};

inline constexpr const char* kNotRunOnGpu = "not run on a GPU";

// Those that a wheel of this spec gets, in the order in which they run.
std::vector<const char*> ChecksFor(const v1::Spec& spec);

// The last of that name, which is the one that counts; or null.
const v1::Check* FindCheck(const v1::Report& report, absl::string_view name);

// Of those that count; or null.
const v1::Check* FailedCheck(const v1::Report& report);

// OK if no check failed and every required one passed; otherwise INVALID_ARGUMENT with the reason.
absl::Status CheckProven(const v1::Report& report);

// Whether it has GPU code that no GPU has run.
bool AwaitsGpuCheck(const v1::Wheel& wheel);

// OK if the wheel's name, public version, Python and platform are the spec's; otherwise INVALID_ARGUMENT.
absl::Status CheckMatchesSpec(const WheelInfo& wheel, const v1::Spec& spec);

// The spec's extra, if the wheel has it.
std::string ExtraToInstall(const WheelInfo& wheel, const v1::Spec& spec);

// "NAME[EXTRA]" for pip, where the name may be a path; just the name if there is no extra.
std::string WithExtra(const std::string& name, const std::string& extra);

// What pip is to be given beside a wheel that has dependencies. Old releases do not limit their dependencies, and fail
// with today's.
std::vector<std::string> RequirementsBeside(const v1::Spec& spec);
std::vector<std::string> RequirementsBeside(const v1::Wheel& wheel);

}  // namespace wheelfarm
