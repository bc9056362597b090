// Chooses the release for a request that leaves it open.
#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include "common/resolver/resolve.h"

namespace wheelfarm {

using PlanFunction = absl::FunctionRef<absl::StatusOr<v1::PlanResponse>(const v1::Request&, PlanDetail)>;

// Plans a request with `plan`, which takes only requests that name their release. A release is open if `tf` is "latest"
// or a range, or if it is missing from a request for a machine. The newest release that is accepted is then planned, or
// else the newest that may work, or else the newest. `request` is changed to name that release.
absl::StatusOr<v1::PlanResponse> PlanNewestRelease(v1::Request& request, const Catalog& catalog, PlanDetail detail,
                                                   PlanFunction plan);

}  // namespace wheelfarm
