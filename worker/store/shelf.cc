#include "worker/store/shelf.h"

#include <absl/algorithm/container.h>
#include <absl/strings/numbers.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/digest.h"
#include "common/base/file_lock.h"
#include "common/base/status.h"

namespace wheelfarm {
namespace {

// In an item's directory.
constexpr const char* kContents = "contents";
// It is also what a holder locks, and its time is that of the last use.
constexpr const char* kSize = "size";
// A directory of empty files, one for each id.
constexpr const char* kDownload = "download";

struct JoinWithAnd {
  fs::path directory;
  absl::Time used;
  int64_t bytes = 0;
};

JoinWithAnd Examine(const fs::path& directory) {
  JoinWithAnd listed{directory, absl::InfinitePast()};
  struct stat file {};
  if (stat((directory / kSize).c_str(), &file) == 0 &&
      absl::SimpleAtoi(ReadFile(directory / kSize).value_or(""), &listed.bytes)) {
    listed.used = absl::TimeFromTimespec(file.st_mtim);
  }
  return listed;
}

absl::Status WriteSize(const fs::path& directory) {
  return WriteFile(directory / kSize, std::to_string(DiskUse(directory / kContents)));
}

}  // namespace

Shelf::Bench::~Bench() {
  if (!path_.empty()) RemoveTree(path_).IgnoreError();
}

std::string Shelf::MadeFrom(std::string digest) {
  std::reverse(digest.begin() + std::ssize(digest) / 2, digest.end());
  return digest;
}

absl::Status Shelf::Sweep() const {
  RETURN_IF_ERROR(RemoveTree(benches_));
  return RemoveTree(turns_);
}

std::optional<Shelf::Item> Shelf::Take(const std::string& digest) const {
  if (!IsSha256Hex(digest)) return std::nullopt;
  absl::StatusOr<Fd> hold = OpenFile(items_ / digest / kSize, O_RDONLY);
  if (!hold.ok() || flock(hold->get(), LOCK_SH) != 0) return std::nullopt;
  // It may have been evicted between the two.
  struct stat held {};
  struct stat named {};
  if (fstat(hold->get(), &held) != 0 || stat((items_ / digest / kSize).c_str(), &named) != 0 ||
      held.st_ino != named.st_ino || !PathExists(items_ / digest / kContents)) {
    return std::nullopt;
  }
  futimens(hold->get(), nullptr);
  return Item{digest, items_ / digest / kContents, *std::move(hold)};
}

absl::StatusOr<Fd> Shelf::AwaitTurn(const std::string& digest, const CancellationToken& stop) const {
  RETURN_IF_ERROR(MakeDirectories(turns_));
  while (true) {
    absl::StatusOr<Fd> turn = TryLock(turns_ / digest, LockKind::kExclusive);
    if (!absl::IsAlreadyExists(turn.status())) return turn;
    if (stop.Wait(absl::Milliseconds(50))) return absl::CancelledError("stopped");
  }
}

absl::StatusOr<Shelf::Bench> Shelf::NewBench() const {
  Bench bench(benches_ / RandomHex(8));
  RETURN_IF_ERROR(MakeDirectories(bench.path()));
  return bench;
}

absl::StatusOr<Shelf::Item> Shelf::Put(const std::string& digest, const fs::path& made) const {
  if (std::optional<Item> there = Take(digest)) return *std::move(there);
  ASSIGN_OR_RETURN(const Bench bench, NewBench());
  RETURN_IF_ERROR(Rename(made, bench.path() / kContents));
  RETURN_IF_ERROR(WriteSize(bench.path()));
  ASSIGN_OR_RETURN(Fd hold, Lock(bench.path() / kSize, LockKind::kShared));
  ASSIGN_OR_RETURN(const Fd contents, OpenFile(bench.path() / kContents, O_RDONLY | O_NOFOLLOW));
  std::error_code error;
  if ((fs::is_directory(bench.path() / kContents, error) ? syncfs : fsync)(contents.get()) != 0) {
    return SystemError(errno, "cannot write to the worker's store");
  }
  RETURN_IF_ERROR(MakeDirectories(items_));
  if (!Rename(bench.path(), items_ / digest).ok()) {
    if (std::optional<Item> there = Take(digest)) return *std::move(there);
    RETURN_IF_ERROR(RemoveTree(items_ / digest));  // What is left of one that somebody deleted in part.
    RETURN_IF_ERROR(Rename(bench.path(), items_ / digest));
  }
  return Item{digest, items_ / digest / kContents, std::move(hold)};
}

absl::Status Shelf::Measure(const Item& item) const { return WriteSize(items_ / item.digest); }

absl::Status Shelf::MarkAsDownload(const v1::StoredLayer::Download& download) const {
  const fs::path directory = items_ / download.sha256() / kDownload;
  RETURN_IF_ERROR(MakeDirectories(directory));
  for (const std::string& id : download.ids()) {
    if (IsSha256Hex(id)) RETURN_IF_ERROR(WriteFile(directory / id, ""));
  }
  return absl::OkStatus();
}

std::vector<v1::StoredLayer::Download> Shelf::Downloads() const {
  std::vector<v1::StoredLayer::Download> downloads;
  for (const fs::path& directory : ListOrEmpty(items_)) {
    if (!PathExists(directory / kDownload)) continue;
    v1::StoredLayer::Download& download = downloads.emplace_back();
    download.set_sha256(directory.filename());
    for (const fs::path& id : ListOrEmpty(directory / kDownload)) download.add_ids(id.filename());
  }
  return downloads;
}

absl::Status Shelf::Link(const std::string& digest, const fs::path& name) const {
  if (link((items_ / digest / kContents).c_str(), name.c_str()) == 0 || errno == EEXIST) return absl::OkStatus();
  return SystemError(errno, "cannot link to the worker's store");
}

Shelf::Inventory Shelf::Evict(int64_t max_mb, absl::Time oldest) const {
  std::vector<JoinWithAnd> items;
  int64_t bytes = 0;
  for (const fs::path& directory : ListOrEmpty(items_)) {
    if (IsSha256Hex(directory.filename().string())) bytes += items.emplace_back(Examine(directory)).bytes;
  }
  absl::c_sort(items, [](const JoinWithAnd& a, const JoinWithAnd& b) { return a.used < b.used; });
  Inventory inventory;
  int64_t evictable = 0;
  for (const JoinWithAnd& item : items) {
    absl::StatusOr<Fd> alone = TryLock(item.directory / kSize, LockKind::kExclusive);
    if (alone.ok() && (item.used < oldest || bytes > max_mb << 20)) {
      const absl::StatusOr<Bench> bin = NewBench();  // A full disk has no room even for that.
      if (!bin.ok() || !Rename(item.directory, bin->path()).ok()) RemoveTree(item.directory).IgnoreError();
      alone->Close();
      bytes -= item.bytes;
      continue;
    }
    if (alone.ok()) evictable += item.bytes;
    if (!PathExists(item.directory / kDownload)) inventory.digests.push_back(item.directory.filename());
  }
  absl::c_reverse(inventory.digests);
  inventory.evictable_mb = evictable >> 20;
  inventory.total_mb = bytes >> 20;
  return inventory;
}

}  // namespace wheelfarm
