// Fills in what a request leaves open, with the choices that draw the fewest objections. Among equals the tested
// version wins, and then the nearest to it.
#pragma once

#include "common/resolver/choices.h"

namespace wheelfarm {

// Keeps `caps` ascending, with each number once.
void AddCapability(std::vector<Capability>& caps, Capability capability);

// The best choices, which may still be refused.
Choices Complete(const ReleaseRules& rules, const ParsedRequest& request);

// Whether any choices are not refused. Much quicker than Complete.
bool CanWork(const ReleaseRules& rules, const ParsedRequest& request);

// The versions of the chosen compiler that draw no refusal, and no more warnings than the chosen one.
std::vector<std::string> EqualCompilers(const ReleaseRules& rules, const ParsedRequest& request, Choices choices);

// Those of `candidates` that, put in place of the choice for `flag`, draw no refusal about that flag. The flag is
// "cuda", "cudnn", "python", "caps" or "compiler", for which they are versions.
std::vector<std::string> WorkingValues(const ReleaseRules& rules, const ParsedRequest& request, Choices choices,
                                       absl::string_view flag, std::vector<std::string> candidates);

}  // namespace wheelfarm
