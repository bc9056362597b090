#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include "coordinator/storage/blob_store.h"
#include "wheelfarm/v1/workers.pb.h"

namespace wheelfarm {

// SLSA v1 provenance, in JSON, for the wheel that the job's last attempt has just made. It carries the patches up to
// 1 MiB each, so that another farm can build the wheel again.
absl::StatusOr<std::string> Provenance(const v1::Job& job, const v1::KeptWheel& wheel, const v1::BuildRecord& build,
                                       const BlobStore& blobs, absl::Time now);

}  // namespace wheelfarm
