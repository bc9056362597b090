#pragma once

#include <absl/status/statusor.h>

#include "common/resolver/resolve.h"
#include "coordinator/services/services.h"

namespace wheelfarm {

// As Assess, in the light of what the workers have and can get. So it refuses what Submit would for want of a
// toolchain.
absl::StatusOr<v1::PlanResponse> ResolveOnFarm(const Services& farm, const v1::Request& request,
                                               TreeDigester digest_tree, PlanDetail detail = PlanDetail::kFull);

}  // namespace wheelfarm
