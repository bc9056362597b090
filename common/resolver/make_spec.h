// From choices that are not refused to what a job needs.
#pragma once

#include <string>
#include <vector>

#include "common/resolver/choices.h"
#include "wheelfarm/v1/plan.pb.h"

namespace wheelfarm {

// The source is left unset if it is the catalog's own tree, which the caller has to pack.
v1::Spec MakeSpec(const ReleaseRules& rules, const ParsedRequest& request, const Choices& choices);

v1::Needs MakeNeeds(const ReleaseRules& rules, const ParsedRequest& request, const Choices& choices);

// Adds what the wheel is installed and checked with: the catalog's limits on packages, less those that the request
// names, and the CUDA that it needs.
void AddInstallation(const ReleaseRules& rules, const ParsedRequest& request, const Choices& choices, v1::Spec& spec);

// Those of Spec.fixes, each with its reason.
std::vector<v1::PlannedFix> PlannedFixes(const ReleaseRules& rules, const ParsedRequest& request,
                                         const Choices& choices);

// A request for exactly this spec, which leaves nothing to choose. `typed` supplies the names of files.
v1::Request RequestFor(const v1::Spec& spec, const ReleaseRules& rules, const v1::Request& typed);

}  // namespace wheelfarm
