#pragma once

#include <absl/status/statusor.h>

#include <string>

#include "worker/attempt_context.h"
#include "worker/toolchain/probe.h"

namespace wheelfarm {

// Runs the installed wheel on a GPU that has its machine code, in a new sandbox over the checks' own directory. Returns
// what was shown. A build failure is the wheel's fault; any other error says why it could not run. With
// `cuda_from_pip` it gets only the driver, as on its users' machines.
absl::StatusOr<std::string> CheckOnGpu(const AttemptContext& context, const ProbedToolchain& toolchain,
                                       bool cuda_from_pip);

// Why the check could not run. Everyone reads that in the wheel's report, so it quotes nothing of a user's own code.
std::string PublicReason(const v1::Spec& spec, const absl::Status& failure);

}  // namespace wheelfarm
