#pragma once

#include <absl/status/statusor.h>

#include <atomic>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "common/base/files.h"
#include "coordinator/cache/grants.h"
#include "coordinator/cache/index_file.h"
#include "coordinator/cache/slot_table.h"

namespace wheelfarm {

// An entry's bytes: in `file` if that is valid, which it is for large ones.
struct CachedBytes {
  std::string bytes;
  Fd file;
};

// The first read of an entry after start-up checks all of it, which for a large one takes seconds. So can making
// room.
enum class IoMode {
  kBlocking,
  // Fail with UNAVAILABLE rather than take long.
  kNonBlocking,
};

// Entries in a directory that never outgrows its limit, one file for each. The least recently used make room, but never
// one that was used since the oldest running build began. Nothing is synced; instead no entry is served unless it was
// written or checked since start-up. Any file may be deleted at any time. Thread-safe.
//
// It also leaves free a tenth of its file system, or 8 GiB if that is less. For that, any entry may go.
class EntryStore {
 public:
  // Names an entry for as long as it stays in its slot.
  struct Handle {
    Slot slot;
    SlotTable::Row row;
  };
  struct Usage {
    int64_t entries;
    int64_t bytes;
  };

  // Like fs::space.
  using DiskGauge = std::function<fs::space_info(const fs::path&, std::error_code&)>;

  // Discards whatever in `directory` it does not understand. `grants` must outlive it.
  EntryStore(const fs::path& directory, int64_t max_bytes, const CacheGrants& grants, DiskGauge gauge = nullptr);
  ~EntryStore();

  // These count as a use. NOT_FOUND if the entry is missing or damaged.
  absl::StatusOr<CachedBytes> Read(const EntryKey& key, IoMode mode);
  absl::Status Require(const EntryKey& key, int64_t size_bytes, IoMode mode);
  // The entry's file, unchecked.
  std::optional<std::pair<Handle, Fd>> Peek(const EntryKey& key);
  // Records that the caller found the entry's bytes right. False if it has gone meanwhile.
  bool Confirm(const Handle& handle);

  // To write an entry: Reserve, Create, write no more than was reserved, then Commit or Discard.
  // Reserve enlarges `slot`, or takes a new one for kNoSlot. RESOURCE_EXHAUSTED: no room can be made.
  absl::StatusOr<Slot> Reserve(Slot slot, int64_t size_bytes, IoMode mode = IoMode::kBlocking);
  absl::StatusOr<Fd> Create(Slot slot);
  // RESOURCE_EXHAUSTED while the disk is short of room with no entry left to evict: what was reserved no longer holds.
  absl::Status CheckDisk() const;
  // Replaces any entry with the same key.
  void Commit(Slot slot, Entry entry);
  void Discard(Slot slot);

  // Durably removes the job's entries, and returns how many were results.
  absl::StatusOr<int64_t> Purge(int64_t job_id);
  // Fits the cache to the disk's free space, saves the order of use, and spends a moment on matching the files against
  // the index.
  absl::Status Maintain();
  Usage usage() const;

 private:
  using Time = CacheGrants::Time;

  std::string GroupPath(Slot group) const;
  std::string SlotPath(Slot slot) const;

  // These need mutex_.
  Stamp StampAt(Time time) const;
  Stamp NeededFrom() const;
  bool IsCurrent(const Handle& handle) const;
  Entry RecordOf(Slot slot) const;

  std::optional<Handle> Use(const EntryKey& key);
  absl::StatusOr<CachedBytes> Read(const Handle& handle, IoMode mode);
  std::optional<Slot> TakeRoom(Slot slot, int64_t size_bytes);
  bool EvictFor(Slot slot, int64_t size_bytes);
  void Drop(const Handle& handle);
  void SaveSlot(Slot slot);

  // In entry_store_upkeep.cc.
  void ShrinkToLimit();
  void FitToDisk();
  bool EvictOverBudget();
  void FindStrays();
  void RemoveStrays(int64_t bytes, Time deadline);
  int64_t RemoveStraysOf(Slot group);
  void RequestAudit();
  void Audit(Time deadline);
  void LookForLostSpace();
  absl::Status SaveIndex(bool anew);

  const std::string directory_;
  const int64_t max_bytes_;
  const CacheGrants& grants_;
  const DiskGauge gauge_;
  const Time opened_ = Time::clock::now();

  // The mutexes are taken in this order. Readers of sound entries take only the last, which is never held for long.
  std::mutex room_mutex_;  // Lets one thread at a time free space, and guards the next three.
  // Groups that may hold files which the table does not count.
  std::vector<Slot> unswept_groups_;
  Time next_search_;
  bool has_warned_of_disk_ = false;
  std::atomic<bool> is_swept_ = false;
  std::atomic<bool> is_out_of_disk_ = false;

  std::mutex index_mutex_;
  IndexFile index_;

  mutable std::mutex mutex_;  // Guards all below.
  SlotTable table_;
  Stamp first_stamp_ = 0;
  // What builds needed before the restart holds for those admitted up to the first Maintain.
  Stamp inherited_needed_from_ = kNever;
  Time heirs_until_ = Time::max();
  // The groups below this are still to be searched for lost files.
  Slot unaudited_groups_ = 0;
};

}  // namespace wheelfarm
