#pragma once

#include <absl/status/statusor.h>

#include "coordinator/services/services.h"

namespace wheelfarm {

// Those that run come first: release builds before users' own, then by their use of the GPU, the newest release, and
// the most CPU features. The sample is the last of them. The others follow, those with the fewest reasons first.
absl::StatusOr<v1::RankWheelsResponse> RankWheels(const Services& farm, const v1::RankWheelsRequest& request);

}  // namespace wheelfarm
