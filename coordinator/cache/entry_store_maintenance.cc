// Makes the table, the index and the files agree: at start-up, after a crash, and when someone deletes files.
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <spdlog/spdlog.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <numeric>

#include "common/base/status.h"
#include "coordinator/cache/entry_store.h"
#include "coordinator/db/disk_space.h"

namespace wheelfarm {
namespace {

constexpr char kIndexName[] = "index";
constexpr std::chrono::milliseconds kMaxStartUpSweepTime{200};
constexpr std::chrono::milliseconds kMaxMaintenanceTime{50};
constexpr std::chrono::milliseconds kMaxEvictionTime{500};
constexpr std::chrono::minutes kMinScrubInterval{1};
constexpr int64_t kAllBytes = std::numeric_limits<int64_t>::max();
constexpr int64_t kMinBytesLeftFree = 2 * kDatabaseReserveBytes;  // With less, logs and wheels would not fit.
constexpr int64_t kMaxBytesLeftFree = int64_t{8} << 30;

// Unlike ListOrEmpty, this does not sort, and knows the type of each file without a call of stat.
std::vector<fs::directory_entry> ListUnsorted(const fs::path& directory) {
  std::vector<fs::directory_entry> found;
  std::error_code error;
  for (fs::directory_iterator next(directory, error), end; !error && next != end; next.increment(error)) {
    found.push_back(*next);
  }
  return found;
}

// Returns the number that names a group or a slot, or nothing for a name that the cache never uses.
std::optional<SlotId> ParseFileNumber(const fs::path& path, SlotId end) {
  const std::string name = path.filename();
  SlotId number = 0;
  if (!absl::SimpleAtoi(name, &number) || number >= end || absl::StrCat(number) != name) return std::nullopt;
  return number;
}

}  // namespace

EntryStore::EntryStore(const fs::path& directory, int64_t max_bytes, const CacheGrants& grants, DiskGauge gauge)
    : directory_(directory),
      max_bytes_(max_bytes),
      grants_(grants),
      gauge_(std::move(gauge)),
      index_(directory / kIndexName),
      table_(max_bytes) {
  SlotId next = 0;
  // No other thread can see the store yet, so loading needs no lock.
  index_.Load([&](const CacheEntry& entry) ABSL_NO_THREAD_SAFETY_ANALYSIS { table_.Restore(next++, entry); });
  table_.Rebuild();
  first_stamp_ = table_.last_use() + 1;
  inherited_protected_from_ = index_.protected_from();
  const SlotGroup groups_in_index = (next + kSlotsPerGroup - 1) / kSlotsPerGroup;
  ShrinkToLimit();
  SaveIndex(/*rewrite=*/table_.groups() < groups_in_index).IgnoreError();  // Maintain tries again, and reports it.
  {
    const MutexLock lock(eviction_mutex_);
    FindGroupsToSweep();
    SweepOrphans(kAllBytes, Time::clock::now() + kMaxStartUpSweepTime);
  }
  FitToDisk();
  RequestScrub();
}

EntryStore::~EntryStore() {
  if (PathExists(directory_)) SaveIndex(/*rewrite=*/false).IgnoreError();
}

void EntryStore::ShrinkToLimit() {
  while (EvictOverBudget()) continue;
  const MutexLock lock(mutex_);
  table_.Compact([this](SlotId from, SlotId to) {
    // If the file cannot be moved, its entry only becomes a miss.
    MakeDirectories(GroupPath(to / kSlotsPerGroup)).IgnoreError();
    std::rename(SlotPath(from).c_str(), SlotPath(to).c_str());
  });
}

// The database, the logs and the wheels share the disk, and unlike the cache they cannot do without it.
void EntryStore::FitToDisk() {
  const Time deadline = Time::clock::now() + kMaxEvictionTime;
  const MutexLock eviction_lock(eviction_mutex_);
  std::error_code error;
  const fs::space_info disk = gauge_ ? gauge_(directory_, error) : fs::space(directory_, error);
  if (error || disk.capacity == 0) return;
  const int64_t min_free_bytes =
      std::clamp(static_cast<int64_t>(disk.capacity / 10), kMinBytesLeftFree, kMaxBytesLeftFree);
  const int64_t spare_bytes = static_cast<int64_t>(disk.available) - min_free_bytes;
  if (spare_bytes < 0 && !std::exchange(has_warned_of_disk_, true)) {
    spdlog::warn("the disk of {} has less than {} MB free, so the cache gives up room", directory_,
                 min_free_bytes >> 20);
  }
  {
    const MutexLock lock(mutex_);
    table_.SetBudget(table_.used_bytes() + spare_bytes);
  }
  while (spare_bytes < 0 && Time::clock::now() < deadline && EvictOverBudget()) continue;
  const MutexLock lock(mutex_);
  is_out_of_disk_ = table_.used_bytes() > table_.budget_bytes() && table_.entries() == 0;
}

bool EntryStore::EvictOverBudget() {
  SlotId oldest = 0;
  {
    const MutexLock lock(mutex_);
    if (table_.used_bytes() <= table_.budget_bytes() || table_.entries() == 0) return false;
    oldest = table_.ChooseVictims(1, kMaxUseStamp).front();
    table_.Unpublish(oldest);
  }
  Discard(oldest);
  return true;
}

// Only a free slot can have an orphan, so full groups need no sweep.
void EntryStore::FindGroupsToSweep() {
  for (const fs::directory_entry& found : ListUnsorted(directory_)) {
    std::error_code error;
    const std::optional<SlotGroup> group = ParseFileNumber(found.path(), SlotTable::kMaxGroups);
    if (!group || !found.is_directory(error)) {
      if (group) unlink(found.path().c_str());  // Other names are not the cache's, and stay.
      continue;
    }
    const MutexLock lock(mutex_);
    bool is_full = *group < table_.groups();
    for (SlotId i = 0; is_full && i < kSlotsPerGroup; ++i) {
      is_full = table_[*group * kSlotsPerGroup + i].state == SlotTable::State::kLive;
    }
    if (!is_full) unswept_groups_.push_back(*group);
  }
}

// Stops once it has freed `bytes`. Each upload first frees its own size this way, so the directory does not grow while
// it contains files that the table does not count.
void EntryStore::SweepOrphans(int64_t bytes, Time deadline) {
  while (bytes > 0 && !unswept_groups_.empty() && Time::clock::now() < deadline) {
    bytes -= SweepGroup(unswept_groups_.back());
    unswept_groups_.pop_back();
  }
  is_swept_ = unswept_groups_.empty();
}

// Returns the bytes freed. No slot is allocated meanwhile, since that needs eviction_mutex_ until the sweep is over.
int64_t EntryStore::SweepGroup(SlotGroup group) {
  int64_t freed_bytes = 0;
  for (const fs::directory_entry& found : ListUnsorted(GroupPath(group))) {
    const std::optional<SlotId> number = ParseFileNumber(found.path(), kSlotsPerGroup);
    if (!number) continue;
    {
      const SlotId slot = group * kSlotsPerGroup + *number;
      const MutexLock lock(mutex_);
      if (slot < table_.slots() && table_[slot].state != SlotTable::State::kFree) continue;
    }
    struct stat info {};
    if (lstat(found.path().c_str(), &info) == 0 && unlink(found.path().c_str()) == 0)
      freed_bytes += info.st_blocks * 512;
  }
  const MutexLock lock(mutex_);
  if (group >= table_.groups()) rmdir(GroupPath(group).c_str());
  return freed_bytes;
}

void EntryStore::RequestScrub() {
  const MutexLock lock(mutex_);
  unscrubbed_groups_ = table_.groups();
}

// Drops the entries whose files are lost or have another size, so that they stop counting against the limit.
void EntryStore::Scrub(Time deadline) {
  do {
    std::vector<Handle> handles;
    {
      const MutexLock lock(mutex_);
      if (unscrubbed_groups_ == 0) return;
      const SlotId first = --unscrubbed_groups_ * kSlotsPerGroup;
      for (SlotId slot = first; slot < first + kSlotsPerGroup; ++slot) {
        if (table_[slot].state == SlotTable::State::kLive) handles.push_back({slot, table_[slot]});
      }
    }
    for (const Handle& handle : handles) {
      struct stat info {};
      if (stat(SlotPath(handle.slot).c_str(), &info) != 0 || info.st_size != handle.row.entry.size_bytes)
        DropDamaged(handle);
    }
  } while (Time::clock::now() < deadline);
}

// The cache may seem full only because its files were deleted.
void EntryStore::ScrubForSpace() {
  const Time now = Time::clock::now();
  if (!PathExists(fs::path(directory_) / kIndexName)) {
    SaveIndex(/*rewrite=*/false).IgnoreError();
  } else if (now >= next_scrub_) {
    next_scrub_ = now + kMinScrubInterval;
    RequestScrub();
  } else {
    return;
  }
  Scrub(now + kMaxMaintenanceTime);
}

absl::Status EntryStore::SaveIndex(bool rewrite) {
  const MutexLock index_lock(index_mutex_);
  rewrite = rewrite || !index_.IsIntact();
  std::vector<SlotGroup> groups;
  {
    const MutexLock lock(mutex_);
    groups = table_.TakeTouchedGroups();
    if (rewrite) {
      unscrubbed_groups_ = table_.groups();
      groups.resize(table_.groups());
      std::iota(groups.begin(), groups.end(), 0);
    }
  }
  if (rewrite) RETURN_IF_ERROR(index_.Reset());
  std::vector<CacheEntry> records(kSlotsPerGroup);
  for (const SlotGroup group : groups) {
    {
      const MutexLock lock(mutex_);
      for (SlotId i = 0; i < kSlotsPerGroup; ++i) records[i] = RecordOf(group * kSlotsPerGroup + i);
    }
    RETURN_IF_ERROR(index_.Write(group * kSlotsPerGroup, absl::MakeSpan(records)));
  }
  return absl::OkStatus();
}

absl::Status EntryStore::Maintain() {
  FitToDisk();
  const Time now = Time::clock::now();
  if (!is_swept_) {
    const MutexLock lock(eviction_mutex_);
    SweepOrphans(kAllBytes, now + kMaxMaintenanceTime);
  }
  const absl::Status saved = SaveIndex(/*rewrite=*/false);
  Scrub(now + kMaxMaintenanceTime);
  RETURN_IF_ERROR(saved);

  const MutexLock index_lock(index_mutex_);
  UseStamp protected_from = kMaxUseStamp;
  {
    const MutexLock lock(mutex_);
    inherit_deadline_ = std::min(inherit_deadline_, now);
    protected_from = ProtectedFrom();
  }
  return index_.SetProtectedFrom(protected_from);
}

absl::StatusOr<int64_t> EntryStore::Purge(int64_t job_id) {
  std::vector<SlotId> purged;
  int64_t results = 0;
  {
    const MutexLock lock(mutex_);
    for (SlotId slot = 0; slot < table_.slots(); ++slot) {
      const SlotTable::Row& row = table_[slot];
      if (row.state != SlotTable::State::kLive || row.entry.job_id != job_id) continue;
      if (row.entry.key.kind == EntryKey::Kind::kActionCache) ++results;
      table_.Unpublish(slot);
      purged.push_back(slot);
    }
  }
  for (const SlotId slot : purged) Discard(slot);
  RETURN_IF_ERROR(SaveIndex(/*rewrite=*/false));
  const MutexLock lock(index_mutex_);
  RETURN_IF_ERROR(index_.Sync());
  return results;
}

}  // namespace wheelfarm
