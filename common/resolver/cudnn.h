#pragma once

#include "common/resolver/choices.h"

namespace wheelfarm {

// Chooses cuDNN's minor version if the request leaves it open. TensorFlow refuses a cuDNN older than the one that it
// was built with, so this picks the oldest available version, from the tested one on, that causes no further violation.
Choices WithOldestCudnn(const ReleaseRules& rules, const ParsedRequest& request, Choices choices);

// Returns the cuDNN to install for an imported wheel that declares `claimed`. If that is only a major version, the
// build may have used any minor version, so this returns the newest that has code for the wheel's GPUs.
std::string CudnnForImport(const ReleaseRules& rules, Choices choices, const std::string& claimed);

}  // namespace wheelfarm
