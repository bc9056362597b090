// Chooses a root and layers for a spec from the catalog.
#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <vector>

#include "common/resolver/choices.h"

namespace wheelfarm {

// Where the spec leaves a version open, this takes the tested one from `choices`. For a project with no default roots,
// the root is the worker's own system.
//
// Returns FAILED_PRECONDITION if the root that the spec names cannot build it, or if no default root can.
absl::StatusOr<v1::Supply> MakeSupply(const ReleaseRules& rules, const Choices& choices, const v1::Spec& spec,
                                      const v1::Needs& needs);
absl::StatusOr<v1::Supply> MakeImportSupply(const Catalog& catalog, const v1::Spec& spec);

// Returns the parts that stop every default root from building with these choices. Returns none if the request names
// its toolchain.
std::vector<UnavailablePart> FindUnavailableParts(const ReleaseRules& rules, const ParsedRequest& request,
                                                  const Choices& choices);

// Returns the glibc versions of the release's default roots, in ascending order.
std::vector<std::string> DefaultGlibcs(const ReleaseRules& rules);

// Returns the value of Spec.toolchain_definition for a root.
std::string DefinitionDigest(const RootDefinition& root);

}  // namespace wheelfarm
