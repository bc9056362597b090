// The reads that gRPC and HTTP both serve, as farm.proto describes them. Those of wheels are in wheelhouse/.
#pragma once

#include <absl/status/statusor.h>

#include "common/resolver/resolve.h"
#include "coordinator/services/services.h"

namespace wheelfarm {

absl::StatusOr<v1::PlanResponse> PlanOnFarm(const Services& farm, const v1::Request& request,
                                            PlanDetail detail = PlanDetail::kFull);
absl::StatusOr<v1::Job> GetJob(const Services& farm, const Caller& caller, int64_t id);
absl::StatusOr<v1::ListJobsResponse> ListJobs(const Services& farm, const Caller& caller,
                                              const v1::ListJobsRequest& request);
// All, for an empty name.
v1::ListWorkersResponse WorkersNamed(const Services& farm, const std::string& name);
v1::ListLayersResponse ListLayers(const Services& farm);
v1::ListTokensResponse ListTokens(const Services& farm);

// NOT_FOUND unless the job has that attempt, or it is 0 for the latest.
absl::Status CheckAttemptNumber(const v1::Job& job, int64_t number);

}  // namespace wheelfarm
