#include "coordinator/store/blob_store.h"

#include <absl/strings/str_cat.h>
#include <fcntl.h>

#include "common/base/status.h"
#include "common/base/text.h"

namespace wheelfarm {
namespace {

constexpr const char* kIncoming = "incoming";

}  // namespace

fs::path ShardedPath(const fs::path& directory, absl::string_view hash) {
  return directory / std::string(hash.substr(0, 2)) / std::string(hash);
}

absl::Status BlobStore::Writer::Write(absl::string_view bytes) {
  if (hash_.size_bytes() + std::ssize(bytes) > most_bytes_) {
    return absl::InvalidArgumentError(absl::StrCat("the file is over the limit of ", most_bytes_ >> 20, " MiB"));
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
  const bool durable = store_.durability_ == Durability::kSynced;
  RETURN_IF_ERROR(MakeDirectories(path.parent_path()));
  if (durable) RETURN_IF_ERROR(SyncDirectory(path.parent_path().parent_path()));
  return file_.CommitAs(path, durable);
}

absl::StatusOr<BlobStore> BlobStore::Open(const fs::path& directory, Durability durability) {
  RETURN_IF_ERROR(RemoveTree(directory / kIncoming));
  RETURN_IF_ERROR(MakeDirectories(directory / kIncoming));
  return BlobStore(directory, durability);
}

absl::StatusOr<BlobStore::Writer> BlobStore::StartWriting(int64_t most_bytes) const {
  RETURN_IF_ERROR(MakeDirectories(directory_ / kIncoming));  // The cache may be deleted while the farm runs.
  ASSIGN_OR_RETURN(TempFile file, TempFile::Create(directory_ / kIncoming));
  return Writer(*this, std::move(file), most_bytes);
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
