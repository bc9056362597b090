#pragma once

#include <string>

#include "wheelfarm/v1/workers.pb.h"
#include "worker/config/setup.h"
#include "worker/toolchain/assemble.h"

namespace wheelfarm {

// Assembles the toolchain of an attempt that runs elsewhere or has ended, with its patches and without the source. It
// works in `directory`, which the result then depends on. FAILED_PRECONDITION: it has not that `fingerprint` here.
absl::StatusOr<AssembledToolchain> AssembleMatchingToolchain(v1::Assignment attempt, const std::string& fingerprint,
                                                             const WorkerSetup& setup, RemoteStore& remote,
                                                             const fs::path& directory, const CancellationToken& stop);

}  // namespace wheelfarm
