// Running the wheel on an emulated CPU that has what its spec promises and no more.
#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <vector>

#include "worker/verify/smoke_runner.h"

namespace wheelfarm {

// Where a sandbox has it. It is static, so it runs in any root.
inline constexpr const char* kQemuPath = "/wheelfarm/qemu";

// For qemu's -cpu.
std::string QemuModel(const std::vector<std::string>& features, const Catalog& catalog);

// Returns what was shown. UNIMPLEMENTED if no worker could show it: qemu lacks a feature, or the Python needs more than
// the wheel. `native` is the run that passed on the worker's own CPU.
absl::StatusOr<std::string> CheckUnderEmulation(const AttemptContext& context, LoggedSandbox& sandbox,
                                                const Environment& environment, const SmokeRun& native);

}  // namespace wheelfarm
