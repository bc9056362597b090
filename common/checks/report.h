// The checks that a wheel must pass before it is published.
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
inline constexpr const char* kLabCheck = "lab";
inline constexpr const char* kGpuCheck = "gpu";

// Every wheel must pass these.
inline constexpr std::array kRequiredChecks = {kContentsCheck, kInstallCheck, kImportCheck, kMatmulCheck};

inline constexpr const char* kNotRunOnGpu = "not run on a GPU";

// Returns the names of the checks that a wheel of this spec gets, in the order in which they run. The
// lab's own test is not among them.
std::vector<const char*> ChecksFor(const v1::Spec& spec);

// Returns the last check with that name, which is the one that counts, or null.
const v1::Check* FindCheck(const v1::Report& report, absl::string_view name);

// Returns a failed check that no later check of the same name replaces, or null.
const v1::Check* FailedCheck(const v1::Report& report);

// Returns INVALID_ARGUMENT, with the reason, if a check failed or a required check did not pass.
absl::Status CheckProven(const v1::Report& report);

// Returns whether the wheel has GPU code that has not been run on a GPU.
bool AwaitsGpuCheck(const v1::Wheel& wheel);

// Returns INVALID_ARGUMENT unless the wheel's name, public version, Python and platform are the spec's.
absl::Status CheckMatchesSpec(const WheelInfo& wheel, const v1::Spec& spec);

// Returns the spec's extra if the wheel has that extra, and otherwise an empty string.
std::string ExtraToInstall(const WheelInfo& wheel, const v1::Spec& spec);

// Returns "NAME[EXTRA]" for pip, or just the name if `extra` is empty. The name may be a path.
std::string WithExtra(const std::string& name, const std::string& extra);

// Returns the arguments that pip needs besides a wheel that has dependencies. Old releases do not constrain their
// dependencies, and fail with current ones.
std::vector<std::string> ExtraPipArguments(const v1::Spec& spec);
std::vector<std::string> ExtraPipArguments(const v1::Wheel& wheel);

// Returns the requirements that a wheel must declare to work when it is installed by its name alone: the limits on its
// dependencies, and NVIDIA's packages.
std::vector<std::string> RequirementsToDeclare(const WheelInfo& wheel, const v1::Spec& spec);

}  // namespace wheelfarm
