// Checks that a CUDA wheel would find its libraries in its user's environment. This needs no GPU.
#pragma once

#include <absl/status/statusor.h>

#include <string>

#include "wheelfarm/v1/inspection.pb.h"
#include "worker/steps/step_sandbox.h"

namespace wheelfarm {

// Applies TensorFlow's own rule: cuDNN must have the same major version, and no older a minor one. `loaded` is what
// cudnnGetVersion returned. Returns the loaded version, or a build failure.
absl::StatusOr<std::string> ValidateCudnn(int loaded, const std::string& built_with);

// Returns a build failure if a library has GPU code, but none for one of the spec's capabilities. The files beside it
// whose names start with its name count as parts of it.
absl::Status ValidateLibraryGpuCode(const fs::path& library, const v1::Spec& spec);

// Opens each of the wheel's CUDA libraries. With `from_pip`, each must come from a pip package; otherwise the toolchain
// stands for the user's machine. A build failure is the fault of the wheel or its pip line, and any other error is the
// worker's.
absl::StatusOr<std::string> CheckLibraries(StepSandbox& sandbox, const v1::Spec& spec, const v1::Requirements& found,
                                           const Environment& environment, bool from_pip);

}  // namespace wheelfarm
