// Searches for the choices that fill in a request with the fewest violations. Among equally good choices the tested
// version wins, and then the version nearest to it.
#pragma once

#include "common/resolver/choices.h"

namespace wheelfarm {

// Inserts a capability so that `caps` stays in ascending order, without duplicates.
void AddCapability(std::vector<Capability>& caps, Capability capability);

// Returns the best choices, which may still be refused.
Choices Complete(const ReleaseRules& rules, const ParsedRequest& request);

// Returns whether any choices avoid a refusal. It is much quicker than FindBestChoices.
bool CanWork(const ReleaseRules& rules, const ParsedRequest& request);

// Returns the versions of the chosen compiler that cause no refusal, and no more warnings than the chosen version.
std::vector<std::string> EqualCompilers(const ReleaseRules& rules, const ParsedRequest& request, Choices choices);

// Returns those `candidates` that cause no refusal about `flag` when they replace the choice for it. `flag` is "cuda",
// "cudnn", "python", "caps" or "compiler". For "compiler", the candidates are versions.
std::vector<std::string> WorkingValues(const ReleaseRules& rules, const ParsedRequest& request, Choices choices,
                                       absl::string_view flag, std::vector<std::string> candidates);

}  // namespace wheelfarm
