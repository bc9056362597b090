#include "worker/local_store/local_store.h"

#include <absl/algorithm/container.h>
#include <absl/strings/numbers.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/digest.h"
#include "common/base/files.h"
#include "common/base/status.h"

namespace wheelfarm {
namespace {

// These three are names in an item's directory.
constexpr const char* kContents = "contents";
// This file is also what pins lock, and its modification time is that of the last use.
constexpr const char* kSize = "size";
// This is a directory with an empty file for each id.
constexpr const char* kDownload = "download";

struct ItemInfo {
  fs::path directory;
  absl::Time used;
  int64_t bytes = 0;
};

ItemInfo ReadItemInfo(const fs::path& directory) {
  ItemInfo info{directory, absl::InfinitePast()};
  struct stat file {};
  if (stat((directory / kSize).c_str(), &file) == 0 &&
      absl::SimpleAtoi(ReadFile(directory / kSize).value_or(""), &info.bytes)) {
    info.used = absl::TimeFromTimespec(file.st_mtim);
  }
  return info;
}

absl::Status WriteSize(const fs::path& directory) {
  return WriteFile(directory / kSize, std::to_string(DiskUsage(directory / kContents)));
}

}  // namespace

absl::StatusOr<std::string> WriteAndHash(const fs::path& path, absl::FunctionRef<absl::Status(ByteSink)> produce) {
  ASSIGN_OR_RETURN(const Fd file, OpenFile(path, O_WRONLY | O_CREAT | O_TRUNC));
  Sha256 hash;
  RETURN_IF_ERROR(produce([&](absl::string_view piece) {
    hash.Add(piece);
    return WriteAll(file, piece);
  }));
  return hash.FinishHex();
}

LocalStore::StagingDir::~StagingDir() {
  if (!path_.empty()) RemoveTree(path_).IgnoreError();
}

std::string LocalStore::DerivedKey(std::string digest) {
  std::reverse(digest.begin() + std::ssize(digest) / 2, digest.end());
  return digest;
}

absl::Status LocalStore::RemoveStaleFiles() const {
  RETURN_IF_ERROR(RemoveTree(staging_));
  return RemoveTree(locks_);
}

std::optional<LocalStore::Item> LocalStore::Acquire(const std::string& digest) const {
  if (!IsSha256Hex(digest)) return std::nullopt;
  absl::StatusOr<Fd> pin = OpenFile(items_ / digest / kSize, O_RDONLY);
  if (!pin.ok() || flock(pin->get(), LOCK_SH) != 0) return std::nullopt;
  // The item may have been evicted between the open and the lock.
  struct stat locked {};
  struct stat named {};
  if (fstat(pin->get(), &locked) != 0 || stat((items_ / digest / kSize).c_str(), &named) != 0 ||
      locked.st_ino != named.st_ino || !PathExists(items_ / digest / kContents)) {
    return std::nullopt;
  }
  futimens(pin->get(), nullptr);
  return Item{digest, items_ / digest / kContents, *std::move(pin)};
}

absl::StatusOr<Fd> LocalStore::LockForWrite(const std::string& digest, const CancellationToken& stop) const {
  RETURN_IF_ERROR(MakeDirectories(locks_));
  while (true) {
    absl::StatusOr<Fd> write_lock = TryLockFile(locks_ / digest, LockKind::kExclusive);
    if (!absl::IsAlreadyExists(write_lock.status())) return write_lock;
    if (stop.Wait(absl::Milliseconds(50))) return absl::CancelledError("stopped");
  }
}

absl::StatusOr<LocalStore::StagingDir> LocalStore::NewStagingDir() const {
  StagingDir staging(staging_ / RandomHex(8));
  RETURN_IF_ERROR(MakeDirectories(staging.path()));
  return staging;
}

absl::StatusOr<LocalStore::Item> LocalStore::Put(const std::string& digest, const fs::path& staged) const {
  if (std::optional<Item> existing = Acquire(digest)) return *std::move(existing);
  ASSIGN_OR_RETURN(const StagingDir staging, NewStagingDir());
  RETURN_IF_ERROR(Rename(staged, staging.path() / kContents));
  RETURN_IF_ERROR(WriteSize(staging.path()));
  ASSIGN_OR_RETURN(Fd pin, LockFile(staging.path() / kSize, LockKind::kShared));
  ASSIGN_OR_RETURN(const Fd contents, OpenFile(staging.path() / kContents, O_RDONLY | O_NOFOLLOW));
  std::error_code error;
  if ((fs::is_directory(staging.path() / kContents, error) ? syncfs : fsync)(contents.get()) != 0) {
    return SystemError(errno, "cannot write to the worker's store");
  }
  RETURN_IF_ERROR(MakeDirectories(items_));
  if (!Rename(staging.path(), items_ / digest).ok()) {
    if (std::optional<Item> existing = Acquire(digest)) return *std::move(existing);
    RETURN_IF_ERROR(RemoveTree(items_ / digest));  // Somebody has deleted a part of the old item.
    RETURN_IF_ERROR(Rename(staging.path(), items_ / digest));
  }
  return Item{digest, items_ / digest / kContents, std::move(pin)};
}

absl::StatusOr<LocalStore::Item> LocalStore::Import(const fs::path& path, const std::string& sha256, int64_t max_mb,
                                                    const CancellationToken& stop) const {
  // The sandbox may have put a link or a pipe there.
  const absl::StatusOr<Fd> file = OpenFile(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
  struct stat info {};
  if (!file.ok() || fstat(file->get(), &info) != 0 || !S_ISREG(info.st_mode) || info.st_size > max_mb << 20)
    return absl::InvalidArgumentError(path.filename().string() + " is not a plain file within the disk limit");
  const auto copy = [&](ByteSink write) {
    return ReadInChunks(*file, [&](absl::string_view piece) {
      return stop.cancelled() ? absl::CancelledError("stopped") : write(piece);
    });
  };
  ASSIGN_OR_RETURN(const StagingDir staging, NewStagingDir());
  ASSIGN_OR_RETURN(const std::string digest, WriteAndHash(staging.path() / "file", copy));
  if (!sha256.empty() && digest != sha256) return absl::InvalidArgumentError("its contents do not match its digest");
  return Put(digest, staging.path() / "file");
}

absl::Status LocalStore::UpdateSize(const Item& item) const { return WriteSize(items_ / item.digest); }

absl::Status LocalStore::MarkAsDownload(const v1::StoredLayer::Download& download) const {
  const fs::path directory = items_ / download.sha256() / kDownload;
  RETURN_IF_ERROR(MakeDirectories(directory));
  for (const std::string& id : download.ids()) {
    if (IsSha256Hex(id)) RETURN_IF_ERROR(WriteFile(directory / id, ""));
  }
  return absl::OkStatus();
}

std::vector<v1::StoredLayer::Download> LocalStore::Downloads() const {
  std::vector<v1::StoredLayer::Download> downloads;
  for (const fs::path& directory : ListOrEmpty(items_)) {
    if (!PathExists(directory / kDownload)) continue;
    v1::StoredLayer::Download& download = downloads.emplace_back();
    download.set_sha256(directory.filename());
    for (const fs::path& id : ListOrEmpty(directory / kDownload)) download.add_ids(id.filename());
  }
  return downloads;
}

absl::Status LocalStore::Link(const std::string& digest, const fs::path& name) const {
  if (link((items_ / digest / kContents).c_str(), name.c_str()) == 0 || errno == EEXIST) return absl::OkStatus();
  return SystemError(errno, "cannot link to the worker's store");
}

LocalStore::Inventory LocalStore::Evict(int64_t max_mb, absl::Time oldest) const {
  std::vector<ItemInfo> items;
  int64_t bytes = 0;
  for (const fs::path& directory : ListOrEmpty(items_)) {
    if (IsSha256Hex(directory.filename().string())) bytes += items.emplace_back(ReadItemInfo(directory)).bytes;
  }
  absl::c_sort(items, [](const ItemInfo& a, const ItemInfo& b) { return a.used < b.used; });
  Inventory inventory;
  int64_t evictable = 0;
  for (const ItemInfo& item : items) {
    absl::StatusOr<Fd> exclusive = TryLockFile(item.directory / kSize, LockKind::kExclusive);
    if (exclusive.ok() && (item.used < oldest || bytes > max_mb << 20)) {
      const absl::StatusOr<StagingDir> trash = NewStagingDir();  // This fails on a full disk.
      if (!trash.ok() || !Rename(item.directory, trash->path()).ok()) RemoveTree(item.directory).IgnoreError();
      exclusive->Close();
      bytes -= item.bytes;
      continue;
    }
    if (exclusive.ok()) evictable += item.bytes;
    if (!PathExists(item.directory / kDownload)) inventory.digests.push_back(item.directory.filename());
  }
  absl::c_reverse(inventory.digests);
  inventory.evictable_mb = evictable >> 20;
  inventory.total_mb = bytes >> 20;
  return inventory;
}

}  // namespace wheelfarm
