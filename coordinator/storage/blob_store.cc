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

absl::StatusOr<v1::Blob> BlobStore::Writer::Commit(absl::string_view expected_sha256) {
  v1::Blob blob;
  blob.set_size_bytes(hash_.size_bytes());
  blob.set_sha256(hash_.FinishHex());
  if (!expected_sha256.empty() && blob.sha256() != expected_sha256) {
    return absl::InvalidArgumentError("the bytes do not match their digest");
  }
  RETURN_IF_ERROR(CommitAs(ShardedPath(store_.directory_, blob.sha256())));
  return blob;
}

absl::Status BlobStore::Writer::CommitAs(const fs::path& path) {
  RETURN_IF_ERROR(store_.PrepareDestination(path));
  return file_.CommitAs(path, store_.durability_ == Durability::kSynced);
}

absl::Status BlobStore::PrepareDestination(const fs::path& path) const {
  if (!Touch(path.filename().string()).ok()) SetTracked(path.filename(), true);
  RETURN_IF_ERROR(MakeDirectories(path.parent_path()));
  return durability_ == Durability::kSynced ? SyncDirectory(path.parent_path().parent_path()) : absl::OkStatus();
}

absl::StatusOr<BlobStore> BlobStore::Open(const fs::path& directory, Durability durability) {
  RETURN_IF_ERROR(RemoveTree(directory / kIncoming));
  RETURN_IF_ERROR(MakeDirectories(directory / kIncoming));
  return BlobStore(directory, durability);
}

absl::StatusOr<BlobStore::Writer> BlobStore::StartWriting(int64_t max_bytes) const {
  RETURN_IF_ERROR(MakeDirectories(directory_ / kIncoming));  // The cache may be deleted while the farm runs.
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
  const fs::path path = ShardedPath(directory_, sha256);
  RETURN_IF_ERROR(PrepareDestination(path));
  RETURN_IF_ERROR(std::move(file).CommitAs(path, durability_ == Durability::kSynced));
  return Touch(sha256).status();
}

int64_t BlobStore::PartialSize(const std::string& sha256) const {
  struct stat file {};
  return IsSha256Hex(sha256) && stat((directory_ / kPartial / sha256).c_str(), &file) == 0 ? file.st_size : 0;
}

absl::StatusOr<fs::path> BlobStore::Touch(absl::string_view sha256) const {
  const std::lock_guard lock(*removal_mutex_);
  ASSIGN_OR_RETURN(const fs::path path, Find(sha256));
  utimensat(AT_FDCWD, path.c_str(), nullptr, 0);
  return path;
}

bool BlobStore::RemoveUnlessTouched(const fs::path& path, absl::Time time) const {
  // Freeing gigabytes takes a while, and happens when this is closed, after the lock.
  const absl::StatusOr<Fd> held = OpenFile(path, O_PATH | O_NOFOLLOW);
  const std::lock_guard lock(*removal_mutex_);
  struct stat file {};
  return lstat(path.c_str(), &file) == 0 && absl::TimeFromTimespec(file.st_mtim) <= time && unlink(path.c_str()) == 0;
}

bool BlobStore::IsTracked(const std::string& sha256) const {
  const std::lock_guard lock(*removal_mutex_);
  return tracked_.contains(sha256);
}

void BlobStore::SetTracked(const std::string& sha256, bool is_tracked) const {
  const std::lock_guard lock(*removal_mutex_);
  is_tracked ? void(tracked_.insert(sha256)) : void(tracked_.erase(sha256));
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
