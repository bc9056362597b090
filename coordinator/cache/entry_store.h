#pragma once

#include <absl/status/statusor.h>

#include <atomic>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "common/base/files.h"
#include "common/base/mutex.h"
#include "coordinator/cache/grants.h"
#include "coordinator/cache/index_file.h"
#include "coordinator/cache/slot_table.h"

namespace wheelfarm {

// An entry's contents. A large entry comes as an open `file`, and a small one as `bytes`.
struct CachedBytes {
  std::string bytes;
  Fd file;
};

// Says whether a call may take long. Evicting can take seconds, and so can the first read of a large entry after
// start-up, which checks all of its contents.
enum class IoMode {
  kBlocking,
  // The call fails with UNAVAILABLE instead of taking long.
  kNonBlocking,
};

// The cache's storage engine: one file for each entry, in a directory that never outgrows its size limit. The least
// recently used entries are evicted, except that an entry is protected if it was used since the oldest running build
// began. Nothing is synced; instead, an entry is served only if it was written or checked since start-up. Any file may
// be deleted at any time. It is thread-safe.
//
// The store also leaves a tenth of its file system free, or 8 GiB if that is less. For that it evicts even protected
// entries.
class EntryStore {
 public:
  // Identifies an entry for as long as the entry stays in its slot.
  struct Handle {
    SlotId slot;
    SlotTable::Row row;
  };
  struct OpenedEntry {
    Handle handle;
    Fd file;
  };
  struct Usage {
    int64_t entries;
    int64_t bytes;
  };

  // Tests pass one of these to replace fs::space.
  using DiskGauge = std::function<fs::space_info(const fs::path&, std::error_code&)>;

  // Discards the entries in `directory` that it cannot read. `grants` must outlive the store.
  EntryStore(const fs::path& directory, int64_t max_bytes, const CacheGrants& grants, DiskGauge gauge = nullptr);
  ~EntryStore();

  // These mark the entry as used, and fail with NOT_FOUND if it is missing or damaged. Require returns no contents.
  absl::StatusOr<CachedBytes> Read(const EntryKey& key, IoMode mode);
  absl::Status Require(const EntryKey& key, int64_t size_bytes, IoMode mode);
  // Marks the entry as used, and opens its file without checking the contents.
  std::optional<OpenedEntry> OpenUnverified(const EntryKey& key);
  // Records that the caller has checked the entry's contents. Returns false if the entry was removed meanwhile.
  bool MarkVerified(const Handle& handle);

  // To write an entry, call Reserve and Create, write no more than was reserved, and then call Commit or Discard.
  //
  // Reserve enlarges `slot`, or allocates a slot for kNoSlot. It fails with RESOURCE_EXHAUSTED if it cannot evict
  // enough.
  absl::StatusOr<SlotId> Reserve(SlotId slot, int64_t size_bytes, IoMode mode = IoMode::kBlocking);
  absl::StatusOr<Fd> Create(SlotId slot);
  // Fails with RESOURCE_EXHAUSTED while the disk is low and nothing is left to evict. Reservations are then void.
  absl::Status CheckDisk() const;
  // Publishes the entry, in place of any entry with the same key.
  void Commit(SlotId slot, CacheEntry entry);
  // Frees a busy slot and deletes its file.
  void Discard(SlotId slot);

  // Durably removes the job's entries, and returns how many of them were results.
  absl::StatusOr<int64_t> Purge(int64_t job_id);
  // Fits the cache to the disk's free space, saves the order of use, and spends a moment comparing the files with the
  // index.
  absl::Status Maintain();
  Usage usage() const;

 private:
  using Time = CacheGrants::Time;

  std::string GroupPath(SlotGroup group) const;
  std::string SlotPath(SlotId slot) const;

  UseStamp StampAt(Time time) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Returns the stamp from which entries are protected for running builds.
  UseStamp ProtectedFrom() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool IsCurrent(const Handle& handle) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Returns the slot's record for the index, which is empty unless the slot is live.
  CacheEntry RecordOf(SlotId slot) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  std::optional<Handle> FindAndTouch(const EntryKey& key);
  absl::StatusOr<CachedBytes> Read(const Handle& handle, IoMode mode);
  std::optional<SlotId> TryReserve(SlotId slot, int64_t size_bytes);
  // Returns false if too many entries are protected.
  bool EvictFor(SlotId slot, int64_t size_bytes) ABSL_EXCLUSIVE_LOCKS_REQUIRED(eviction_mutex_);
  // Removes an entry whose file is missing or damaged.
  void DropDamaged(const Handle& handle);
  void SaveSlot(SlotId slot);

  // The rest are in entry_store_maintenance.cc. An orphan is a file without an entry, and the sweep removes orphans.
  // The scrub removes entries without a file.
  void ShrinkToLimit();
  void FitToDisk();
  // Evicts the oldest entry, protected or not, if the cache is over its budget. Returns whether it did.
  bool EvictOverBudget();
  void FindGroupsToSweep() ABSL_EXCLUSIVE_LOCKS_REQUIRED(eviction_mutex_);
  void SweepOrphans(int64_t bytes, Time deadline) ABSL_EXCLUSIVE_LOCKS_REQUIRED(eviction_mutex_);
  int64_t SweepGroup(SlotGroup group) ABSL_EXCLUSIVE_LOCKS_REQUIRED(eviction_mutex_);
  void RequestScrub();
  void Scrub(Time deadline);
  void ScrubForSpace() ABSL_EXCLUSIVE_LOCKS_REQUIRED(eviction_mutex_);
  // Writes the groups that were touched, or with `rewrite` a whole new index.
  absl::Status SaveIndex(bool rewrite);

  const std::string directory_;
  const int64_t max_bytes_;
  const CacheGrants& grants_;
  const DiskGauge gauge_;
  const Time open_time_ = Time::clock::now();

  // The lock order is eviction_mutex_, index_mutex_, mutex_, and last the lock inside `grants_`. Reading an intact
  // entry takes only mutex_, which is never held for long.

  // This lets one thread at a time free space.
  Mutex eviction_mutex_;
  // These groups may contain orphans, which the table does not count.
  std::vector<SlotGroup> unswept_groups_ ABSL_GUARDED_BY(eviction_mutex_);
  Time next_scrub_ ABSL_GUARDED_BY(eviction_mutex_);
  bool has_warned_of_disk_ ABSL_GUARDED_BY(eviction_mutex_) = false;
  std::atomic<bool> is_swept_ = false;
  std::atomic<bool> is_out_of_disk_ = false;

  Mutex index_mutex_ ABSL_ACQUIRED_AFTER(eviction_mutex_);
  IndexFile index_ ABSL_GUARDED_BY(index_mutex_);

  mutable Mutex mutex_ ABSL_ACQUIRED_AFTER(index_mutex_);
  SlotTable table_ ABSL_GUARDED_BY(mutex_);
  UseStamp first_stamp_ ABSL_GUARDED_BY(mutex_) = 0;
  // The protection from before the restart applies to jobs whose grants were added by the deadline, which is the time
  // of the first Maintain.
  UseStamp inherited_protected_from_ ABSL_GUARDED_BY(mutex_) = kMaxUseStamp;
  Time inherit_deadline_ ABSL_GUARDED_BY(mutex_) = Time::max();
  // The groups below this number are still to be scrubbed.
  SlotGroup unscrubbed_groups_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace wheelfarm
