// The directories of attempts, of which the failed ones stay for a while.
#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <vector>

#include "common/base/files.h"
#include "wheelfarm/worker/failed_step.pb.h"

namespace wheelfarm {

fs::path AttemptDirectory(const fs::path& work_directory, int64_t job_id, int attempt_number);

struct FailedAttempt {
  // Marks the directory as one to keep.
  static absl::Status Keep(const fs::path& directory, worker::FailedStep step);

  // The oldest first.
  static std::vector<FailedAttempt> List(const fs::path& work_directory);

  // Keeps it from being removed while the file is open.
  absl::StatusOr<Fd> Hold() const;

  // False if it is held.
  bool Remove() const;

  int64_t job_id = 0;
  fs::path directory;
  absl::Time time;
  worker::FailedStep step;
};

// Removes all but the failed attempts: what a killed worker left.
absl::Status SweepAttempts(const fs::path& work_directory);

}  // namespace wheelfarm
