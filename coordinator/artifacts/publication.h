// The steps from an uploaded file to a wheel on an index.
#pragma once

#include <absl/status/statusor.h>

#include "coordinator/scheduler/scheduler.h"
#include "coordinator/storage/blob_store.h"
#include "wheelfarm/v1/workers.pb.h"

namespace wheelfarm {

// Attaches the uploaded wheel to the attempt's job, and stores its provenance.
absl::Status KeepWheel(Scheduler& scheduler, const BlobStore& blobs, const v1::KeepWheelRequest& request);

// Returns the description of the job's uploaded wheel if the report proves it and it is this job's, by name, version,
// label, build tag and Python. Otherwise returns INVALID_ARGUMENT. No wheel reaches an index except through this.
absl::StatusOr<v1::Wheel> ValidateForPublish(const v1::Job& job, const v1::FinishAttemptRequest& result,
                                             const BlobStore& blobs, bool has_lab_test);

}  // namespace wheelfarm
