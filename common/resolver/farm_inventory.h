// What a farm has beyond its catalog, as far as that bears on a plan.
#pragma once

#include <absl/status/statusor.h>

#include <vector>

#include "common/resolver/resolve.h"
#include "wheelfarm/v1/toolchain.pb.h"

namespace wheelfarm {

struct FarmInventory {
  // The entries of the workers' parts folders, and the copies that the farm keeps of such.
  std::vector<v1::Layer> supplied;
  // Without it, roots that need nothing from conda-forge come first.
  bool has_micromamba = true;
};

// As Assess, which takes a farm to have micromamba and no parts folder.
absl::StatusOr<v1::PlanResponse> ResolveWithInventory(const FarmInventory& inventory, const v1::Request& request,
                                                      const Catalog& catalog, TreeDigester digest_tree,
                                                      PlanDetail detail);

}  // namespace wheelfarm
