#pragma once

#include <absl/status/statusor.h>

#include "common/base/files.h"
#include "common/base/mutex.h"

namespace wheelfarm {

// The coordinator's own programs as a .tar.gz that runs on any supported Linux. It is thread-safe.
class ProgramArchive {
 public:
  // The archive is an unnamed file in `temp_directory`.
  explicit ProgramArchive(fs::path temp_directory);

  // Names the running programs. It is empty if the coordinator was not installed from a package.
  const std::string& build_id() const { return build_id_; }

  // Opens the archive. The first call packs it, which takes a few seconds. Returns NOT_FOUND if the coordinator was not
  // installed from a package, since its programs then run only on the system that they were compiled on.
  absl::StatusOr<Fd> Open();

 private:
  const fs::path temp_directory_;
  const std::string build_id_;
  Mutex mutex_;
  Fd packed_ ABSL_GUARDED_BY(mutex_);
};

// Returns the error of a coordinator that was not installed from a package.
absl::Status NoProgramArchiveError();

}  // namespace wheelfarm
