// From an uploaded file to a wheel on an index.
#pragma once

#include <absl/status/statusor.h>

#include "coordinator/services/services.h"
#include "wheelfarm/v1/workers.pb.h"

namespace wheelfarm {

// Makes the wheel its job's, with its provenance.
absl::Status KeepWheel(const Services& farm, const v1::KeepWheelRequest& request);

// The gate to the pip index. Returns what is known of the job's kept wheel if the report proves it and it is this
// job's, by name, version, label, build tag and Python. Otherwise INVALID_ARGUMENT.
absl::StatusOr<v1::Wheel> ValidateForPublish(const v1::Job& job, const v1::FinishAttemptRequest& result,
                                             const BlobStore& blobs);

}  // namespace wheelfarm
