#pragma once

#include <absl/status/statusor.h>

#include <string>

#include "common/wheel/wheel_file.h"
#include "worker/build/logged_sandbox.h"

namespace wheelfarm {

inline constexpr const char* kVerifyStep = "verify";
inline constexpr const char* kEnvironmentPython = "/build/env/bin/python";

// Installs the wheel, which is in the input directory, for kEnvironmentPython. Its dependencies are the toolchain's if
// that has them all, or else those that the farm kept, or else downloaded and kept. Returns how it was done.
absl::StatusOr<std::string> InstallWheel(const AttemptContext& context, const BuildSite& site, LoggedSandbox& sandbox,
                                         const WheelInfo& info);

}  // namespace wheelfarm
