#pragma once

#include <optional>

#include "common/catalog/catalog.h"
#include "common/request/request.h"
#include "common/resolver/farm_inventory.h"

namespace wheelfarm {

// The request that is not refused and gives up the least of `typed`, whose untouched fields keep their spelling.
// People can change a Bazel more easily than a Python or a release, and those more easily than their hardware.
// `version` is the release asked for, which need not exist. Nothing if no release works at all.
std::optional<v1::Request> NearestRequest(const v1::Request& typed, const Catalog& catalog, const Project& project,
                                          const std::string& version, const FarmInventory& inventory);

}  // namespace wheelfarm
