// Searches for the choices that fill in a request with the fewest violations. Among equally good choices the tested
// version wins, and then the version nearest to it.
#pragma once

#include "common/resolver/choices.h"

namespace wheelfarm {

// Inserts a capability so that `caps` stays in ascending order, without duplicates.
void AddCapability(std::vector<Capability>& caps, Capability capability);

// Returns the best choices, which may still be refused.
Choices FindBestChoices(const ReleaseRules& rules, const ParsedRequest& request);

// Returns whether any choices avoid a refusal. It is much quicker than FindBestChoices.
bool IsSatisfiable(const ReleaseRules& rules, const ParsedRequest& request);

// Returns the versions of the chosen compiler that cause no refusal, and no more warnings than the chosen version.
std::vector<std::string> EquivalentCompilers(const ReleaseRules& rules, const ParsedRequest& request, Choices choices);

// Returns those `candidates` that cause no refusal about `flag` when they replace the choice for it. `flag` is "cuda",
// "cudnn", "python", "caps" or "compiler". For "compiler", the candidates are versions.
std::vector<std::string> WorkingValues(const ReleaseRules& rules, const ParsedRequest& request, Choices choices,
                                       absl::string_view flag, std::vector<std::string> candidates);

// Chooses cuDNN's minor version if the request leaves it open. TensorFlow refuses a cuDNN older than the one that it
// was built with, so this picks the oldest available version, from the tested one on, that causes no further violation.
Choices WithOldestCudnn(const ReleaseRules& rules, const ParsedRequest& request, Choices choices);

// Returns the cuDNN to install for an imported wheel that declares `claimed`. If that is only a major version, the
// build may have used any minor version, so this returns the newest that has code for the wheel's GPUs.
std::string CudnnForImport(const ReleaseRules& rules, Choices choices, const std::string& claimed);

}  // namespace wheelfarm
