// What the coordinator and the worker do alike when they start.
#pragma once

#include <absl/status/statusor.h>

#include "common/base/cancellation.h"
#include "common/base/files.h"

namespace wheelfarm {

// Held in a state directory for as long as its daemon runs.
inline constexpr const char* kStateLockName = "lock";

// Sends spdlog's output to standard error.
void LogToStandardError();

// The file's lock works on network file systems too, and the directory's holds if somebody removes the file.
struct StateLock {
  Fd file;
  Fd directory;
};

// Makes the directory, private to this user, and locks it. ALREADY_EXISTS if another daemon has it.
absl::StatusOr<StateLock> LockStateDirectory(const fs::path& directory);

// Raises `stop` once nobody holds a shared lock on `path`. This ties a private farm to the commands that use it,
// even if they are killed. The lock is then kept until the process ends, so newcomers wait for that.
void CancelWhenUnused(const fs::path& path, CancellationToken& stop);

// Prints the one line of standard output, which tells whoever started the daemon that it is ready.
void AnnounceReady(absl::string_view line);

}  // namespace wheelfarm
