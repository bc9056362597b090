// The reads that gRPC and HTTP both serve, as farm.proto describes them. Those of wheels are in wheelhouse/.
#pragma once

#include <absl/status/statusor.h>

#include "common/spec/assess.h"
#include "coordinator/farm.h"

namespace wheelfarm {

absl::StatusOr<v1::PlanResponse> PlanOnFarm(const Farm& farm, const v1::Request& request,
                                            PlanDetail detail = PlanDetail::kFull);
absl::StatusOr<v1::Job> GetJob(const Farm& farm, const Caller& caller, int64_t id);
absl::StatusOr<v1::ListJobsResponse> ListJobs(const Farm& farm, const Caller& caller,
                                              const v1::ListJobsRequest& request);
// All, for an empty name.
v1::ListWorkersResponse WorkersNamed(const Farm& farm, const std::string& name);
v1::ListLayersResponse ListLayers(const Farm& farm);
v1::ListTokensResponse ListTokens(const Farm& farm);

// NOT_FOUND unless the job has that attempt, or it is 0 for the latest.
absl::Status CheckAttemptNumber(const v1::Job& job, int64_t number);

}  // namespace wheelfarm
