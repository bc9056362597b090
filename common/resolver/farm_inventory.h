// What a farm has beyond its catalog, as far as that affects a plan.
#pragma once

#include <absl/status/statusor.h>

#include <vector>

#include "common/resolver/resolve.h"
#include "wheelfarm/v1/toolchain.pb.h"

namespace wheelfarm {

struct FarmInventory {
  // The entries of the workers' parts folders, and the copies of such entries that the farm has stored.
  std::vector<v1::Layer> supplied;
  // Without micromamba, roots that need nothing from conda-forge are preferred.
  bool has_micromamba = true;
};

// Like ResolveRequest, which assumes that the farm has micromamba and no parts folder.
absl::StatusOr<v1::PlanResponse> ResolveWithInventory(const FarmInventory& inventory, const v1::Request& request,
                                                      const Catalog& catalog, TreeDigester digest_tree,
                                                      PlanDetail detail);

}  // namespace wheelfarm
