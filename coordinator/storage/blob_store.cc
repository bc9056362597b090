#include "coordinator/storage/blob_store.h"

#include <absl/strings/str_cat.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/status.h"
#include "common/base/text.h"

namespace wheelfarm {

fs::path ShardedPath(const fs::path& directory, absl::string_view hash) {
  return directory / std::string(hash.substr(0, 2)) / std::string(hash);
}

absl::Status BlobStore::Writer::Write(absl::string_view bytes) {
  if (hash_.size_bytes() + std::ssize(bytes) > max_bytes_) {
    return absl::InvalidArgumentError(absl::StrCat("the file is over the limit of ", max_bytes_ >> 20, " MiB"));
  }
  hash_.Add(bytes);
  return WithContext(WriteAll(file_.fd(), bytes), "the coordinator's store");
}

absl::StatusOr<v1::Blob> BlobStore::Writer::Commit() {
  v1::Blob blob;
  blob.set_size_bytes(hash_.size_bytes());
  blob.set_sha256(hash_.FinishHex());
  ASSIGN_OR_RETURN(const fs::path path, store_.PrepareDestination(blob.sha256()));
  RETURN_IF_ERROR(file_.CommitAs(path, /*durable=*/true));
  return blob;
}

absl::StatusOr<fs::path> BlobStore::PrepareDestination(const std::string& sha256) const {
  if (!Touch(sha256).ok()) SetTracked(sha256, true);
  fs::path path = ShardedPath(directory_, sha256);
  RETURN_IF_ERROR(MakeDirectories(path.parent_path()));
  RETURN_IF_ERROR(SyncDirectory(directory_));
  return path;
}

absl::StatusOr<BlobStore> BlobStore::Open(const fs::path& directory) {
  RETURN_IF_ERROR(RemoveTree(directory / kIncoming));
  RETURN_IF_ERROR(MakeDirectories(directory / kIncoming));
  return BlobStore(directory);
}

absl::StatusOr<BlobStore::Writer> BlobStore::StartWriting(int64_t max_bytes) const {
  RETURN_IF_ERROR(MakeDirectories(directory_ / kIncoming));  // Someone may have deleted it to free space.
  ASSIGN_OR_RETURN(TempFile file, TempFile::Create(directory_ / kIncoming));
  return Writer(*this, std::move(file), max_bytes);
}

absl::StatusOr<std::string> BlobStore::Put(absl::string_view bytes) const {
  ASSIGN_OR_RETURN(Writer writer, StartWriting(std::ssize(bytes)));
  RETURN_IF_ERROR(writer.Write(bytes));
  ASSIGN_OR_RETURN(const v1::Blob blob, writer.Commit());
  return blob.sha256();
}

absl::StatusOr<PartialFile> BlobStore::OpenPartial(const std::string& sha256,
                                                   absl::FunctionRef<bool()> is_wanted) const {
  if (!IsSha256Hex(sha256)) return absl::InvalidArgumentError("sha256 must be 64 hex digits, in lower case");
  RETURN_IF_ERROR(MakeDirectories(directory_ / kPartial));
  return PartialFile::Open(directory_ / kPartial / sha256, sha256, is_wanted);
}

absl::Status BlobStore::CommitPartial(PartialFile file, const std::string& sha256) const {
  ASSIGN_OR_RETURN(const fs::path path, PrepareDestination(sha256));
  RETURN_IF_ERROR(std::move(file).CommitAs(path, /*durable=*/true));
  return Touch(sha256).status();
}

int64_t BlobStore::PartialSize(const std::string& sha256) const {
  struct stat file {};
  return IsSha256Hex(sha256) && stat((directory_ / kPartial / sha256).c_str(), &file) == 0 ? file.st_size : 0;
}

absl::StatusOr<fs::path> BlobStore::Touch(absl::string_view sha256) const {
  const MutexLock lock(tracking_->mutex);
  ASSIGN_OR_RETURN(const fs::path path, Find(sha256));
  utimensat(AT_FDCWD, path.c_str(), nullptr, 0);
  return path;
}

bool BlobStore::RemoveUnlessTouched(const fs::path& path, absl::Time time) const {
  // Freeing gigabytes is slow. This descriptor delays that until the lock has been released.
  const absl::StatusOr<Fd> open_file = OpenFile(path, O_PATH | O_NOFOLLOW);
  const MutexLock lock(tracking_->mutex);
  struct stat file {};
  return lstat(path.c_str(), &file) == 0 && absl::TimeFromTimespec(file.st_mtim) <= time && unlink(path.c_str()) == 0;
}

bool BlobStore::IsTracked(const std::string& sha256) const {
  const MutexLock lock(tracking_->mutex);
  return tracking_->digests.contains(sha256);
}

void BlobStore::SetTracked(const std::string& sha256, bool is_tracked) const {
  const MutexLock lock(tracking_->mutex);
  if (is_tracked) {
    tracking_->digests.insert(sha256);
  } else {
    tracking_->digests.erase(sha256);
  }
}

absl::StatusOr<fs::path> BlobStore::Find(absl::string_view sha256) const {
  if (IsSha256Hex(sha256)) {
    if (fs::path path = ShardedPath(directory_, sha256); PathExists(path)) return path;
  }
  return absl::NotFoundError("the store has no file with the digest " + Quoted(sha256));
}

absl::StatusOr<Fd> BlobStore::OpenBlob(absl::string_view sha256) const {
  ASSIGN_OR_RETURN(const fs::path path, Find(sha256));
  return OpenFile(path, O_RDONLY);
}

}  // namespace wheelfarm
