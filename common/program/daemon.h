// Start-up code that the coordinator and the worker share.
#pragma once

#include <absl/status/statusor.h>

#include "common/base/cancellation.h"
#include "common/base/files.h"

namespace wheelfarm {

// A daemon locks this file in its state directory for as long as it runs.
inline constexpr const char* kStateLockName = "lock";

// Sends spdlog's output to standard error.
void LogToStandardError();

// Holds a state directory's two locks. The lock on the file works on network file systems too, and the lock on the
// directory still holds if somebody removes the file.
struct StateLock {
  Fd file;
  Fd directory;
};

// Creates the directory, private to this user, and locks it. Returns ALREADY_EXISTS if another daemon has locked it.
absl::StatusOr<StateLock> LockStateDirectory(const fs::path& directory);

// Cancels `stop` once no process holds a shared lock on `path`. This ties a private farm's life to the commands that
// use it, even if they are killed. This process then holds the lock until it ends, so that new commands wait for that.
void CancelWhenUnused(const fs::path& path, CancellationToken& stop);

// Prints the daemon's only line of standard output, which tells the process that started it that it is ready.
void AnnounceReady(absl::string_view line);

}  // namespace wheelfarm
