#include "common/program/daemon.h"

#include <fcntl.h>
#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>
#include <sys/file.h>

#include <iostream>
#include <thread>

#include "common/base/files.h"
#include "common/base/status.h"

namespace wheelfarm {

void LogToStandardError() {
  spdlog::set_default_logger(spdlog::stderr_color_mt("wheelfarm"));
  spdlog::set_pattern("%Y-%m-%d %H:%M:%S %^%l%$: %v");
}

absl::StatusOr<StateLock> LockStateDirectory(const fs::path& directory) {
  const absl::Status made = MakeDirectories(directory, 0700);
  absl::StatusOr<Fd> lock = made.ok() ? TryLockFile(directory / kStateLockName, LockKind::kExclusive) : made;
  if (lock.ok()) {
    ASSIGN_OR_RETURN(Fd opened, OpenFile(directory, O_RDONLY | O_DIRECTORY));
    if (flock(opened.get(), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK)
      return StateLock{*std::move(lock), std::move(opened)};
  }
  if (lock.ok() || absl::IsAlreadyExists(lock.status())) {
    return absl::AlreadyExistsError("another process is using " + directory.string() +
                                    "; stop it, or give this one its own --state");
  }
  return absl::InvalidArgumentError(std::string(lock.status().message()) + "; give --state a writable directory");
}

void CancelWhenUnused(const fs::path& path, CancellationToken& stop) {
  std::thread([path, &stop] {
    if (absl::StatusOr<Fd> lock = LockFile(path, LockKind::kExclusive); lock.ok()) lock->Release();
    stop.Cancel();
  }).detach();
}

void AnnounceReady(absl::string_view line) { std::cout << line << std::endl; }

}  // namespace wheelfarm
