// Choosing a root and layers for a spec, from the catalog.
#pragma once

#include <absl/status/statusor.h>

#include <string>

#include "common/spec/solver/choices.h"

namespace wheelfarm {

// Takes the versions in `choices`, which are the tested ones, where the spec leaves them open. If no default root has
// a compiler that will do, the root is the worker's own system.
//
// FAILED_PRECONDITION: the spec names a toolchain of the catalog that cannot build it.
absl::StatusOr<v1::Supply> MakeSupply(const Basis& basis, const Choices& choices, const v1::Spec& spec,
                                      const v1::Needs& needs);
absl::StatusOr<v1::Supply> MakeImportSupply(const Catalog& catalog, const v1::Spec& spec);

// For Spec.toolchain_definition.
std::string DefinitionDigest(const RootDefinition& root);

}  // namespace wheelfarm
