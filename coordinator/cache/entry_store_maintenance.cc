// Keeping the table, the index and the files in agreement: at start-up, after a crash, and when files are deleted.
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
constexpr std::chrono::milliseconds kStartUpSweep{200};
constexpr std::chrono::milliseconds kUpkeepStep{50};
constexpr std::chrono::milliseconds kEvictionStep{500};
constexpr std::chrono::minutes kBetweenSearches{1};
constexpr int64_t kAllBytes = std::numeric_limits<int64_t>::max();
constexpr int64_t kFewestBytesLeftFree = 2 * kReservedBytes;  // Or logs and wheels would never find room.
constexpr int64_t kMaxBytesLeftFree = int64_t{8} << 30;

std::vector<fs::directory_entry> List(const fs::path& directory) {
  std::vector<fs::directory_entry> found;
  std::error_code error;
  for (fs::directory_iterator next(directory, error), end; !error && next != end; next.increment(error)) {
    found.push_back(*next);
  }
  return found;
}

std::optional<Slot> NumberIn(const fs::path& path, Slot end) {
  const std::string name = path.filename();
  Slot number = 0;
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
  Slot next = 0;
  index_.Load([&](const Entry& entry) { table_.Restore(next++, entry); });
  table_.Rebuild();
  first_stamp_ = table_.last_use() + 1;
  inherited_needed_from_ = index_.needed_from();
  const Slot groups_in_index = (next + kSlotsPerGroup - 1) / kSlotsPerGroup;
  ShrinkToLimit();
  SaveIndex(/*anew=*/table_.groups() < groups_in_index).IgnoreError();  // Maintain tries again, and reports it.
  FindStrays();
  RemoveStrays(kAllBytes, Time::clock::now() + kStartUpSweep);
  FitToDisk();
  RequestAudit();
}

EntryStore::~EntryStore() {
  if (PathExists(directory_)) SaveIndex(/*anew=*/false).IgnoreError();
}

void EntryStore::ShrinkToLimit() {
  while (EvictOverBudget()) continue;
  table_.Compact([this](Slot from, Slot to) {
    // An entry whose file stays behind is only a miss.
    MakeDirectories(GroupPath(to / kSlotsPerGroup)).IgnoreError();
    std::rename(SlotPath(from).c_str(), SlotPath(to).c_str());
  });
}

// The database, the logs and the wheels share the disk, and unlike the cache they cannot do without it.
void EntryStore::FitToDisk() {
  const Time deadline = Time::clock::now() + kEvictionStep;
  const std::lock_guard room_lock(room_mutex_);
  std::error_code error;
  const fs::space_info disk = gauge_ ? gauge_(directory_, error) : fs::space(directory_, error);
  if (error || disk.capacity == 0) return;
  const int64_t min_free_bytes =
      std::clamp(static_cast<int64_t>(disk.capacity / 10), kFewestBytesLeftFree, kMaxBytesLeftFree);
  const int64_t spare_bytes = static_cast<int64_t>(disk.available) - min_free_bytes;
  if (spare_bytes < 0 && !std::exchange(has_warned_of_disk_, true)) {
    spdlog::warn("the disk of {} has less than {} MB free, so the cache gives up room", directory_,
                 min_free_bytes >> 20);
  }
  {
    const std::lock_guard lock(mutex_);
    table_.SetBudget(table_.used_bytes() + spare_bytes);
  }
  while (spare_bytes < 0 && Time::clock::now() < deadline && EvictOverBudget()) continue;
  const std::lock_guard lock(mutex_);
  is_out_of_disk_ = table_.used_bytes() > table_.budget_bytes() && table_.entries() == 0;
}

bool EntryStore::EvictOverBudget() {
  std::unique_lock lock(mutex_);
  if (table_.used_bytes() <= table_.budget_bytes() || table_.entries() == 0) return false;
  const Slot oldest = table_.Victims(1, kNever).front();
  table_.Withdraw(oldest);
  lock.unlock();
  Discard(oldest);
  return true;
}

// Only a free slot can hide a file, so the groups that are full need no look.
void EntryStore::FindStrays() {
  for (const fs::directory_entry& found : List(directory_)) {
    std::error_code error;
    const std::optional<Slot> group = NumberIn(found.path(), SlotTable::kMaxGroups);
    if (!group || !found.is_directory(error)) {
      if (group) unlink(found.path().c_str());  // Other names are not the cache's, and stay.
      continue;
    }
    bool is_full = *group < table_.groups();
    for (Slot i = 0; is_full && i < kSlotsPerGroup; ++i) {
      is_full = table_[*group * kSlotsPerGroup + i].state == SlotTable::State::kLive;
    }
    if (!is_full) unswept_groups_.push_back(*group);
  }
}

// Stops once it has freed `bytes`. An upload pays for its space this way, so the directory does not grow while it holds
// files that nobody counts.
void EntryStore::RemoveStrays(int64_t bytes, Time deadline) {
  while (bytes > 0 && !unswept_groups_.empty() && Time::clock::now() < deadline) {
    bytes -= RemoveStraysOf(unswept_groups_.back());
    unswept_groups_.pop_back();
  }
  is_swept_ = unswept_groups_.empty();
}

// No slot is claimed meanwhile: until the sweep is over, that takes room_mutex_.
int64_t EntryStore::RemoveStraysOf(Slot group) {
  int64_t freed_bytes = 0;
  for (const fs::directory_entry& found : List(GroupPath(group))) {
    const std::optional<Slot> number = NumberIn(found.path(), kSlotsPerGroup);
    if (!number) continue;
    {
      const Slot slot = group * kSlotsPerGroup + *number;
      const std::lock_guard lock(mutex_);
      if (slot < table_.slots() && table_[slot].state != SlotTable::State::kFree) continue;
    }
    struct stat info {};
    if (lstat(found.path().c_str(), &info) == 0 && unlink(found.path().c_str()) == 0)
      freed_bytes += info.st_blocks * 512;
  }
  const std::lock_guard lock(mutex_);
  if (group >= table_.groups()) rmdir(GroupPath(group).c_str());
  return freed_bytes;
}

void EntryStore::RequestAudit() {
  const std::lock_guard lock(mutex_);
  unaudited_groups_ = table_.groups();
}

// Drops the entries whose files are lost or have another size, so that they stop counting against the limit.
void EntryStore::Audit(Time deadline) {
  do {
    std::vector<Handle> tickets;
    {
      const std::lock_guard lock(mutex_);
      if (unaudited_groups_ == 0) return;
      const Slot first = --unaudited_groups_ * kSlotsPerGroup;
      for (Slot slot = first; slot < first + kSlotsPerGroup; ++slot) {
        if (table_[slot].state == SlotTable::State::kLive) tickets.push_back({slot, table_[slot]});
      }
    }
    for (const Handle& handle : tickets) {
      struct stat info {};
      if (stat(SlotPath(handle.slot).c_str(), &info) != 0 || info.st_size != handle.row.entry.size_bytes) Drop(handle);
    }
  } while (Time::clock::now() < deadline);
}

// The cache may seem full only because its files were deleted.
void EntryStore::LookForLostSpace() {
  const Time now = Time::clock::now();
  if (!PathExists(fs::path(directory_) / kIndexName)) {
    SaveIndex(/*anew=*/false).IgnoreError();
  } else if (now >= next_search_) {
    next_search_ = now + kBetweenSearches;
    RequestAudit();
  } else {
    return;
  }
  Audit(now + kUpkeepStep);
}

absl::Status EntryStore::SaveIndex(bool anew) {
  const std::lock_guard index_lock(index_mutex_);
  anew = anew || !index_.IsIntact();
  std::unique_lock lock(mutex_);
  std::vector<Slot> groups = table_.TakeTouchedGroups();
  if (anew) {
    unaudited_groups_ = table_.groups();
    groups.resize(table_.groups());
    std::iota(groups.begin(), groups.end(), 0);
  }
  lock.unlock();
  if (anew) RETURN_IF_ERROR(index_.Reset());
  std::vector<Entry> records(kSlotsPerGroup);
  for (const Slot group : groups) {
    lock.lock();
    for (Slot i = 0; i < kSlotsPerGroup; ++i) records[i] = RecordOf(group * kSlotsPerGroup + i);
    lock.unlock();
    RETURN_IF_ERROR(index_.Write(group * kSlotsPerGroup, absl::MakeSpan(records)));
  }
  return absl::OkStatus();
}

absl::Status EntryStore::Maintain() {
  FitToDisk();
  const Time now = Time::clock::now();
  if (!is_swept_) {
    const std::lock_guard lock(room_mutex_);
    RemoveStrays(kAllBytes, now + kUpkeepStep);
  }
  const absl::Status saved = SaveIndex(/*anew=*/false);
  Audit(now + kUpkeepStep);
  RETURN_IF_ERROR(saved);

  const std::lock_guard index_lock(index_mutex_);
  std::unique_lock lock(mutex_);
  heirs_until_ = std::min(heirs_until_, now);
  const Stamp needed_from = NeededFrom();
  lock.unlock();
  return index_.SetNeededFrom(needed_from);
}

absl::StatusOr<int64_t> EntryStore::Purge(int64_t job_id) {
  std::vector<Slot> withdrawn;
  int64_t results = 0;
  {
    const std::lock_guard lock(mutex_);
    for (Slot slot = 0; slot < table_.slots(); ++slot) {
      const SlotTable::Row& row = table_[slot];
      if (row.state != SlotTable::State::kLive || row.entry.job_id != job_id) continue;
      if (row.entry.key.kind == EntryKey::Kind::kResult) ++results;
      table_.Withdraw(slot);
      withdrawn.push_back(slot);
    }
  }
  for (const Slot slot : withdrawn) Discard(slot);
  RETURN_IF_ERROR(SaveIndex(/*anew=*/false));
  const std::lock_guard lock(index_mutex_);
  RETURN_IF_ERROR(index_.Sync());
  return results;
}

}  // namespace wheelfarm
