#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <optional>
#include <string>
#include <vector>

#include "common/base/cancellation.h"
#include "common/base/files.h"
#include "common/catalog/parts.h"
#include "wheelfarm/v1/toolchain.pb.h"

namespace wheelfarm {

// Writes a stream to a new or emptied file, and returns its SHA-256. `produce` passes each piece to the sink.
absl::StatusOr<std::string> WriteAndHash(const fs::path& path, absl::FunctionRef<absl::Status(ByteSink)> produce);

// The files and directories that a worker stores between jobs, each under a digest. Any item may be evicted unless it
// is pinned. Several threads and processes can share one store.
class LocalStore {
 public:
  // An item is pinned for as long as this object lives.
  struct Item {
    std::string digest;
    fs::path path;
    Fd pin;
  };

  // A directory in which to prepare an item. It is removed with this object.
  class StagingDir {
   public:
    StagingDir(StagingDir&& other) noexcept : path_(std::exchange(other.path_, {})) {}
    ~StagingDir();
    const fs::path& path() const { return path_; }

   private:
    friend class LocalStore;
    explicit StagingDir(fs::path path) : path_(std::move(path)) {}
    fs::path path_;
  };

  struct Inventory {
    // The most recently used item comes first. Bazel's downloads are left out.
    std::vector<std::string> digests;
    int64_t total_mb = 0;
    int64_t evictable_mb = 0;
  };

  // Returns the key for an item that is derived from the file with that digest, such as an unpacked archive. A build
  // can have any file stored, but cannot find one whose digest is this key. The key starts as the digest does.
  static std::string DerivedKey(std::string digest);

  explicit LocalStore(const fs::path& directory)
      : items_(directory / "items"), staging_(directory / "benches"), locks_(directory / "turns") {}

  // Removes what a killed worker left half made. Only the worker itself calls this, when it starts.
  absl::Status RemoveStaleFiles() const;

  // Pins an item and counts that as a use. Returns nothing if the store lacks the item.
  std::optional<Item> Acquire(const std::string& digest) const;

  // Makes a hard link to a stored file, which outlasts the file's eviction. That does not count as a use.
  absl::Status Link(const std::string& digest, const fs::path& name) const;

  // Copies in a file that a sandbox wrote, and may still be writing. Returns INVALID_ARGUMENT if it is not a regular
  // file, is larger than `max_mb`, or does not match a `sha256` that is not empty.
  absl::StatusOr<Item> Import(const fs::path& path, const std::string& sha256, int64_t max_mb,
                              const CancellationToken& stop) const;

  // Waits until nobody else is making or changing that item. The lock lasts as long as the returned file is open.
  absl::StatusOr<Fd> LockForWrite(const std::string& digest, const CancellationToken& stop) const;

  absl::StatusOr<StagingDir> NewStagingDir() const;

  // Moves a file or directory in from a staging directory. After a power cut the item is complete or absent. An item
  // that already exists is not replaced.
  absl::StatusOr<Item> Put(const std::string& digest, const fs::path& staged) const;

  // Call this after changing an item's contents.
  absl::Status UpdateSize(const Item& item) const;

  // Marks an item as a file of Bazel's repository cache. Such files are offered to every build.
  absl::Status MarkAsDownload(const v1::StoredLayer::Download& download) const;
  std::vector<v1::StoredLayer::Download> Downloads() const;

  // Evicts the items last used before `oldest`, and then the least recently used until `max_mb` is left.
  Inventory Evict(int64_t max_mb, absl::Time oldest) const;

 private:
  fs::path items_;
  fs::path staging_;
  fs::path locks_;
};

}  // namespace wheelfarm
