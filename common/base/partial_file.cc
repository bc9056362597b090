#include "common/base/partial_file.h"

#include <absl/time/clock.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/status.h"

namespace wheelfarm {

namespace {

absl::StatusOr<Fd> OpenExclusive(const fs::path& path, absl::FunctionRef<bool()> keep_waiting) {
  for (; keep_waiting(); absl::SleepFor(absl::Milliseconds(100))) {
    ASSIGN_OR_RETURN(Fd file, OpenFile(path, O_RDWR | O_CREAT | O_APPEND | O_NOFOLLOW));
    // Some network file systems have no locks. The last holder may have moved the file away since it was opened.
    const bool busy = flock(file.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    struct stat opened {};
    struct stat named {};
    if (!busy && fstat(file.get(), &opened) == 0 && stat(path.c_str(), &named) == 0 && opened.st_ino == named.st_ino)
      return file;
  }
  return absl::CancelledError("interrupted");
}

}  // namespace

absl::StatusOr<PartialFile> PartialFile::Open(const fs::path& path, std::string sha256,
                                              absl::FunctionRef<bool()> keep_waiting) {
  ASSIGN_OR_RETURN(Fd file, OpenExclusive(path, keep_waiting));
  PartialFile partial(path, std::move(file), std::move(sha256));
  RETURN_IF_ERROR(ReadInChunks(partial.file_, [&](absl::string_view piece) {
    partial.hash_.Add(piece);
    return absl::OkStatus();
  }));
  return partial;
}

absl::Status PartialFile::Append(absl::string_view bytes) {
  hash_.Add(bytes);
  return WithContext(WriteAll(file_, bytes), path_.parent_path().string());
}

absl::Status PartialFile::CommitAs(const fs::path& destination, bool durable) && {
  if (hash_.FinishHex() != sha256_) {
    unlink(path_.c_str());
    return absl::DataLossError(
        "a file's bytes do not match its digest; try again, and if it recurs run 'wheelfarm admin fsck'");
  }
  if (durable && fsync(file_.get()) != 0) return SystemError(errno, "cannot sync " + path_.string());
  RETURN_IF_ERROR(Rename(path_, destination));
  return durable ? SyncDirectory(destination.parent_path()) : absl::OkStatus();
}

void PartialFile::Discard() && { unlink(path_.c_str()); }

}  // namespace wheelfarm
