// File locks exclude other processes. The system releases a lock when its file is closed, however the holder ends.
#pragma once

#include <absl/status/statusor.h>

#include "common/base/files.h"

namespace wheelfarm {

enum class LockKind { kShared, kExclusive };

// Waits for the lock and returns the descriptor that holds it. Creates the file if it is missing.
absl::StatusOr<Fd> Lock(const fs::path& path, LockKind kind);

// Takes the lock without waiting. Returns ALREADY_EXISTS if another holder prevents that.
absl::StatusOr<Fd> TryLock(const fs::path& path, LockKind kind);

}  // namespace wheelfarm
