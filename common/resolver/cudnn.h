#pragma once

#include "common/resolver/choices.h"

namespace wheelfarm {

// Settles cuDNN's minor version where the request leaves it open. TensorFlow refuses a cuDNN that is older than the one
// it was built with, so this is the oldest that can be had, from the tested one on, and draws no further objection.
Choices WithOldestCudnn(const ReleaseRules& rules, const ParsedRequest& request, Choices choices);

// The cuDNN to install for a wheel that says `claimed`. If that is only a major version, any minor one may have been
// used, so this is the newest that has code for the wheel's GPUs.
std::string CudnnForImport(const ReleaseRules& rules, Choices choices, const std::string& claimed);

}  // namespace wheelfarm
