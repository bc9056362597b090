#pragma once

#include <absl/status/statusor.h>

#include "coordinator/store/blob_store.h"
#include "wheelfarm/v1/job.pb.h"

namespace wheelfarm {

// The gate to the pip index. Returns what the file says of itself if the report proves it and it is this job's wheel,
// by name, version, label, build tag and Python. Otherwise INVALID_ARGUMENT.
absl::StatusOr<v1::Wheel> ExamineForPublication(const v1::Job& job, const std::string& sha256, const v1::Report& report,
                                                const BlobStore& blobs);

}  // namespace wheelfarm
