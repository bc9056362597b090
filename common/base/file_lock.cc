#include "common/base/file_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "common/base/status.h"

namespace wheelfarm {
namespace {

absl::StatusOr<Fd> OpenAndLock(const fs::path& path, LockKind kind, int flags) {
  ASSIGN_OR_RETURN(Fd file, OpenFile(path, O_RDWR | O_CREAT, 0600));
  const int operation = (kind == LockKind::kShared ? LOCK_SH : LOCK_EX) | flags;
  if (TEMP_FAILURE_RETRY(flock(file.get(), operation)) == 0) return file;
  if (errno == EWOULDBLOCK) return absl::AlreadyExistsError(path.string() + " is locked");
  return SystemError(errno, "cannot lock " + path.string());
}

}  // namespace

absl::StatusOr<Fd> Lock(const fs::path& path, LockKind kind) { return OpenAndLock(path, kind, 0); }

absl::StatusOr<Fd> TryLock(const fs::path& path, LockKind kind) { return OpenAndLock(path, kind, LOCK_NB); }

}  // namespace wheelfarm
