// Runs a wheel on one of the worker's GPUs.
#pragma once

#include <absl/status/statusor.h>

#include <string>

#include "common/catalog/catalog.h"
#include "worker/steps/step_sandbox.h"
#include "worker/toolchain/probe.h"

namespace wheelfarm {

// Runs the installed wheel on a GPU for which it has machine code, in a new sandbox over the checks' directory. Returns
// what that showed. A build failure is the wheel's fault, and any other error says why the check could not run. With
// `cuda_from_pip` the wheel gets only the driver, as on its users' machines.
absl::StatusOr<std::string> CheckOnGpu(const v1::Spec& spec, const ProbedToolchain& toolchain, bool cuda_from_pip,
                                       const Catalog& catalog, SandboxFactory& sandboxes, const TaskControl& task);

// Returns why the check could not run. Everyone can read the wheel's report, so this quotes nothing of a user's code.
std::string PublicReason(const v1::Spec& spec, const absl::Status& failure);

}  // namespace wheelfarm
