// Times two wheels against each other on this machine's CPU.
#pragma once

#include <absl/status/statusor.h>

#include <string>

#include "common/base/cancellation.h"
#include "common/base/files.h"
#include "wheelfarm/v1/command.pb.h"

namespace wheelfarm {

// Installs both wheels under `scratch` and times the same workloads in each. `python` is the interpreter, or empty for
// the one on PATH that has each wheel's version. The wheels run as the user, outside any sandbox, as they would after
// pip had installed them.
absl::StatusOr<v1::Comparison> CompareWheels(const fs::path& first_file, const fs::path& second_file,
                                             const std::string& python, const fs::path& scratch,
                                             const CancellationToken& stop);

}  // namespace wheelfarm
