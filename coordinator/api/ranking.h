#pragma once

#include <absl/status/statusor.h>

#include "coordinator/artifacts/wheel_repository.h"
#include "coordinator/submit/farm_planner.h"

namespace wheelfarm {

// Implements RankWheels of farm.proto. Wheels that run on the machines come first: release builds before users' own,
// then by their use of the GPU, the newest release, and the most CPU features. The sample comes last among those. The
// other wheels follow, those with the fewest reasons against them first.
absl::StatusOr<v1::RankWheelsResponse> RankWheels(const WheelRepository& wheels, const FarmPlanner& planner,
                                                  v1::RankWheelsRequest request);

}  // namespace wheelfarm
