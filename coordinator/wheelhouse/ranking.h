#pragma once

#include <absl/status/statusor.h>

#include "coordinator/farm.h"

namespace wheelfarm {

// Those that run come first: by their use of the GPU, then the newest release, then the most CPU features. The others
// follow, those with the fewest reasons first.
absl::StatusOr<v1::RankWheelsResponse> RankWheels(const Farm& farm, const v1::RankWheelsRequest& request);

}  // namespace wheelfarm
