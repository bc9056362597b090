#pragma once

#include <absl/status/statusor.h>

#include <vector>

#include "common/recipe/plan.h"
#include "worker/steps/step_sandbox.h"

namespace wheelfarm {

// Runs a plan's `toolchain_steps`, and returns the layout with the patched copies mounted over their originals.
absl::StatusOr<SandboxLayout> PatchToolchain(SandboxLayout layout, const std::vector<BuildStep>& steps,
                                             SandboxFactory& sandboxes);

}  // namespace wheelfarm
