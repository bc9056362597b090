// Installs a wheel and its dependencies for the checks.
#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <vector>

#include "common/wheel/wheel_file.h"
#include "worker/steps/step_sandbox.h"
#include "worker/toolchain/probe.h"
#include "worker/verify/pip_environment.h"

namespace wheelfarm {

inline constexpr const char* kVerifyStep = "verify";

struct Installation {
  // How the wheel was installed, in words for its report.
  std::string description;
  // This is set if the toolchain's dependencies had to be used although they are beyond the release's limits, and says
  // why there were no others. A failure then does not show that the wheel is at fault.
  std::string beyond_limits;
};

// Installs a wheel from the input directory for kEnvironmentPython. It uses the toolchain's dependencies if all are
// there, or else those that the farm has stored, or else downloads and publishes them.
absl::StatusOr<Installation> InstallWheel(const WheelInfo& info, const v1::Spec& spec, const ProbedToolchain& toolchain,
                                          StepSandbox& sandbox, const LayerClient& layers, TaskLog& log);

// Installs what a wheel will require before the wheel is compiled, and publishes those packages for its checks. Returns
// a build failure if pip cannot install them. If the package index does not answer, that is only logged.
absl::Status ResolveDependencies(std::vector<std::string> requirements, const v1::Spec& spec,
                                 const ProbedToolchain& toolchain, SandboxFactory& sandboxes, const LayerClient& layers,
                                 TaskLog& log);

}  // namespace wheelfarm
