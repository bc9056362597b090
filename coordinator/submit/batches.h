// The batch calls of farm.proto.
#pragma once

#include "coordinator/services/services.h"
#include "wheelfarm/v1/farm.pb.h"

namespace wheelfarm {

absl::StatusOr<v1::Batch> SubmitBatch(const Services& farm, const Caller& caller,
                                      const v1::SubmitBatchRequest& request);
absl::StatusOr<v1::Batch> CancelBatch(const Services& farm, const Caller& caller, int64_t id);

}  // namespace wheelfarm
