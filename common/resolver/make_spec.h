// Turns choices that were not refused into a spec, and into the needs of its build.
#pragma once

#include <string>
#include <vector>

#include "common/resolver/choices.h"
#include "wheelfarm/v1/plan.pb.h"

namespace wheelfarm {

// Leaves the source unset if it is the catalog's own tree, which the caller has to pack.
v1::Spec MakeSpec(const ReleaseRules& rules, const ParsedRequest& request, const Choices& choices);

v1::Needs MakeNeeds(const ReleaseRules& rules, const ParsedRequest& request, const Choices& choices);

// Adds to `spec` what the wheel is installed and verified with: the CUDA that it needs, and the catalog's constraints
// on every package that the request does not name itself.
void AddInstallation(const ReleaseRules& rules, const ParsedRequest& request, const Choices& choices, v1::Spec& spec);

// Returns the entries of Spec.fixes, each with its reason.
std::vector<v1::PlannedFix> PlannedFixes(const ReleaseRules& rules, const ParsedRequest& request,
                                         const Choices& choices);

// Returns a request for exactly this spec, which leaves nothing to choose. `original` supplies the names of files.
v1::Request RequestFor(const v1::Spec& spec, const ReleaseRules& rules, const v1::Request& original);

}  // namespace wheelfarm
