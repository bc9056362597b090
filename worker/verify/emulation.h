// Runs a wheel on an emulated CPU that has the features of its spec and no others.
#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <vector>

#include "common/catalog/catalog.h"
#include "worker/verify/check_scripts.h"

namespace wheelfarm {

// Where a sandbox sees qemu. It is static, so it runs in any root.
inline constexpr const char* kQemuPath = "/wheelfarm/qemu";

// Returns the value of qemu's -cpu option for a CPU with those features.
std::string QemuModel(const std::vector<std::string>& features, const Catalog& catalog);

// Returns what the check showed, or UNIMPLEMENTED if no worker could run it: qemu lacks a feature, or Python needs more
// features than the wheel. `native` is the run that passed on the worker's own CPU.
absl::StatusOr<std::string> CheckUnderEmulation(StepSandbox& sandbox, const v1::Spec& spec, const Catalog& catalog,
                                                const Environment& environment, const SmokeRun& native);

}  // namespace wheelfarm
