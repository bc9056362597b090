#include "worker/local_store/failed_attempts.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>
#include <re2/re2.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/files.h"
#include "common/base/status.h"

namespace wheelfarm {
namespace {

constexpr const char* kMarker = "failed-step";

}  // namespace

fs::path AttemptDirectory(const fs::path& work_directory, int64_t job_id, int attempt_number) {
  return work_directory / absl::StrCat("job-", job_id, ".", attempt_number);
}

absl::Status FailedAttempt::Retain(const fs::path& directory, worker::FailedStep step) {
  // Most of the input is linked from the local store, which counts it already.
  step.set_size_mb((DiskUsage(directory) - DiskUsage(directory / "input")) >> 20);
  return WriteFileAtomically(directory / kMarker, step.SerializeAsString());
}

std::vector<FailedAttempt> FailedAttempt::List(const fs::path& work_directory) {
  static const RE2 kName(R"(job-(\d+)\.\d+)");
  std::vector<FailedAttempt> attempts;
  for (const fs::path& directory : ListOrEmpty(work_directory)) {
    FailedAttempt attempt{.directory = directory};
    struct stat marker {};
    if (!RE2::FullMatch(directory.filename().string(), kName, &attempt.job_id) ||
        stat((directory / kMarker).c_str(), &marker) != 0)
      continue;
    attempt.time = absl::TimeFromTimespec(marker.st_mtim);
    if (!attempt.step.ParseFromString(ReadFile(directory / kMarker).value_or(""))) attempt.time = absl::InfinitePast();
    attempts.push_back(std::move(attempt));
  }
  absl::c_sort(attempts, [](const FailedAttempt& a, const FailedAttempt& b) { return a.time < b.time; });
  return attempts;
}

absl::StatusOr<Fd> FailedAttempt::Pin() const { return LockFile(directory / kMarker, LockKind::kShared); }

bool FailedAttempt::Remove() const {
  const absl::StatusOr<Fd> exclusive = TryLockFile(directory / kMarker, LockKind::kExclusive);
  return exclusive.ok() && unlink((directory / kMarker).c_str()) == 0 && RemoveTree(directory).ok();
}

absl::Status RemoveAbandonedAttempts(const fs::path& work_directory) {
  RETURN_IF_ERROR(MakeDirectories(work_directory, 0700));
  static const RE2 kOwn(R"(job-\d+\.\d+|probe-[0-9a-f]{8})");
  for (const fs::path& directory : ListOrEmpty(work_directory)) {
    if (RE2::FullMatch(directory.filename().string(), kOwn) && !PathExists(directory / kMarker))
      RETURN_IF_ERROR(RemoveTree(directory));
  }
  return absl::OkStatus();
}

}  // namespace wheelfarm
