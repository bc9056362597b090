// Locks between processes. The system releases one when its file is closed, however the holder ends.
#pragma once

#include <absl/status/statusor.h>

#include "common/base/files.h"

namespace wheelfarm {

enum class LockKind { kShared, kExclusive };

// Waits for the lock. The file is made if it is missing.
absl::StatusOr<Fd> Lock(const fs::path& path, LockKind kind);

// ALREADY_EXISTS if another holder is in the way.
absl::StatusOr<Fd> TryLock(const fs::path& path, LockKind kind);

}  // namespace wheelfarm
