// Turns a toolchain that a build has used into a root file system, from which a lab makes its cluster's image.
#pragma once

#include <string>
#include <vector>

#include "wheelfarm/v1/workers.pb.h"
#include "worker/config/setup.h"

namespace wheelfarm {

// Saves what ExportToolchain needs to assemble the attempt's toolchain again.
absl::Status RememberToolchain(const WorkerSetup& setup, const std::string& fingerprint, const v1::Assignment& attempt,
                               const std::vector<v1::StoredLayer>& layers);

// Writes all that a build's sandbox can read to `archive`, as a tar file. It needs no coordinator, and the worker may
// be running. It fails if the toolchain no longer has that fingerprint.
absl::Status ExportToolchain(const WorkerSetup& setup, const std::string& fingerprint, const Fd& archive,
                             const CancellationToken& stop);

}  // namespace wheelfarm
