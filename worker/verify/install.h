#pragma once

#include <absl/status/statusor.h>

#include <string>

#include "common/wheel/wheel_file.h"
#include "worker/build/logged_sandbox.h"
#include "worker/toolchain/probe.h"
#include "worker/verify/pip_environment.h"

namespace wheelfarm {

inline constexpr const char* kVerifyStep = "verify";

struct Installation {
  // In words.
  std::string how;
  // Why there were no dependencies within the release's limits, if the toolchain's had to do. A wheel that then fails
  // is not shown to be at fault.
  std::string beyond_limits;
};

// Installs the wheel, which is in the input directory, for kEnvironmentPython. Its dependencies are the toolchain's if
// that has them all, or else those that the farm kept, or else downloaded and kept.
absl::StatusOr<Installation> InstallWheel(const AttemptContext& context, const ResolvedToolchain& site,
                                          LoggedSandbox& sandbox, const WheelInfo& info);

}  // namespace wheelfarm
