// Times two wheels against each other on this machine's CPU.
#pragma once

#include <absl/status/statusor.h>

#include <string>

#include "common/base/cancellation.h"
#include "common/base/files.h"
#include "wheelfarm/v1/command.pb.h"

namespace wheelfarm {

struct CompareOptions {
  // The interpreter, or empty for the one on PATH that has each wheel's version.
  std::string python;
  // The user's own script, which is timed in place of the usual workloads, or empty.
  fs::path script;
  fs::path scratch;
};

// Has pip download the official wheel of the same release and Python as `other`, and returns its path.
absl::StatusOr<fs::path> DownloadOfficialWheel(const fs::path& other, const CompareOptions& options,
                                               const CancellationToken& stop);

// Installs both wheels under the scratch directory, and times the same workloads in each. The wheels run as the user,
// outside any sandbox, as they would after pip had installed them.
absl::StatusOr<v1::Comparison> CompareWheels(const fs::path& first_file, const fs::path& second_file,
                                             const CompareOptions& options, const CancellationToken& stop);

}  // namespace wheelfarm
