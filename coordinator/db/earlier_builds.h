// Finds the builds whose results an attempt could have expected in the cache.
#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <vector>

#include "coordinator/db/database.h"
#include "wheelfarm/v1/job.pb.h"

namespace wheelfarm {

struct EarlierBuild {
  int64_t job_id = 0;
  std::string spec_id;
  v1::Spec spec;
  std::string toolchain_fingerprint;
};

// Returns builds that had succeeded when the job's last attempt started: the latest hundred with that attempt's
// toolchain, newest first, and then the latest few of the job's own spec with any toolchain. Some may be private.
absl::StatusOr<std::vector<EarlierBuild>> ReadEarlierBuilds(Database& database, const v1::Job& job);

}  // namespace wheelfarm
