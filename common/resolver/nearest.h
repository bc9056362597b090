// Suggests a request that works in place of one that was refused.
#pragma once

#include <optional>

#include "common/catalog/catalog.h"
#include "common/request/request.h"
#include "common/resolver/resolve.h"

namespace wheelfarm {

// Returns the request that is not refused and differs least from `original`, whose unchanged fields keep their
// spelling. People can change Bazel more easily than Python or the release, and those more easily than their hardware.
// `version` is the requested release, which need not exist. Returns nothing if no release works at all.
std::optional<v1::Request> NearestRequest(const v1::Request& original, const Catalog& catalog, const Project& project,
                                          const std::string& version, const FarmInventory& inventory);

}  // namespace wheelfarm
