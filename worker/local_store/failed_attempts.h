// The directories of attempts. Those of failed attempts are retained for a while, for the debug shell.
#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <vector>

#include "common/base/files.h"
#include "wheelfarm/worker/failed_step.pb.h"

namespace wheelfarm {

fs::path AttemptDirectory(const fs::path& work_directory, int64_t job_id, int attempt_number);

struct FailedAttempt {
  // Marks an attempt's directory as one to retain.
  static absl::Status Retain(const fs::path& directory, worker::FailedStep step);

  // Returns the retained attempts, oldest first.
  static std::vector<FailedAttempt> List(const fs::path& work_directory);

  // Prevents the attempt's removal while the returned file is open.
  absl::StatusOr<Fd> Pin() const;

  // Returns false if the attempt is pinned.
  bool Remove() const;

  int64_t job_id = 0;
  fs::path directory;
  absl::Time time;
  worker::FailedStep step;
};

// Removes the directories that a killed worker left, which are all but those of retained attempts.
absl::Status RemoveAbandonedAttempts(const fs::path& work_directory);

}  // namespace wheelfarm
