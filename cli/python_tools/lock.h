#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <vector>

#include "common/base/cancellation.h"
#include "wheelfarm/v1/wheel.pb.h"

namespace wheelfarm {

// Has pip resolve the wheel's dependencies on this machine, and returns a line of a requirements file for each, with
// its version and hash. `url` is where pip finds the wheel. `python` is as for CreateVenv.
absl::StatusOr<std::vector<std::string>> LockDependencies(const v1::Wheel& wheel, const std::string& url,
                                                          const std::string& python, const CancellationToken& stop);

}  // namespace wheelfarm
