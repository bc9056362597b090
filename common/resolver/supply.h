// Choosing a root and layers for a spec, from the catalog.
#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <vector>

#include "common/resolver/choices.h"

namespace wheelfarm {

// Takes the versions in `choices`, which are the tested ones, where the spec leaves them open. For a project with no
// default roots, the root is the worker's own system.
//
// FAILED_PRECONDITION: the root that the spec names cannot build it, or no default one can.
absl::StatusOr<v1::Supply> MakeSupply(const ReleaseRules& rules, const Choices& choices, const v1::Spec& spec,
                                      const v1::Needs& needs);
absl::StatusOr<v1::Supply> MakeImportSupply(const Catalog& catalog, const v1::Spec& spec);

// What keeps every default root from building with these choices. Nothing if the request names its toolchain.
std::vector<UnavailablePart> FindUnavailableParts(const ReleaseRules& rules, const ParsedRequest& request,
                                                  const Choices& choices);

// Those of the release's default roots, ascending.
std::vector<std::string> DefaultGlibcs(const ReleaseRules& rules);

// For Spec.toolchain_definition.
std::string DefinitionDigest(const RootDefinition& root);

}  // namespace wheelfarm
