// Says whether a request needs a build at all, or the release's official wheel would serve it.
#pragma once

#include <optional>
#include <string>

#include "common/resolver/choices.h"
#include "wheelfarm/v1/plan.pb.h"

namespace wheelfarm {

// Judges the official wheel for the request's machines. A request without machines stands for a machine that has just
// the GPUs, CPU features, Python and glibc that it names. `spec` is what would be built, or null if that is refused.
// Returns nothing for a user's own source, or if the catalog knows no official wheel of the release.
std::optional<v1::OfficialWheel> JudgeOfficialWheel(const ReleaseRules& rules, const v1::Request& request,
                                                    const ParsedRequest& parsed, const v1::Spec* spec);

// Returns the catalog's constraints on the dependencies of a release's wheel that was not built by the farm.
std::vector<std::string> DependencyLimits(const Catalog& catalog, const Project& project, const std::string& version,
                                          const v1::Requirements& needs);

}  // namespace wheelfarm
