// Reading, writing and evicting entries.
#include "coordinator/cache/entry_store.h"

#include <absl/strings/str_cat.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/digest.h"
#include "common/base/status.h"

namespace wheelfarm {
namespace {

// Up to this size, one read and one send are faster than sendfile.
constexpr int64_t kMaxBytesInMemory = 32 << 10;
constexpr int64_t kMaxBytesToVerifyWithoutBlocking = 1 << 20;

absl::Status CacheMissError() { return absl::NotFoundError("not in the cache"); }

absl::Status LowDiskError() {
  return absl::ResourceExhaustedError("the cache has all the room that its disk can spare; free some space there");
}

// Returns nothing if the file is unreadable or has another size.
std::optional<CachedBytes> LoadContents(Fd file, int64_t size_bytes) {
  if (size_bytes > kMaxBytesInMemory) {
    if (FileSize(file).value_or(-1) != size_bytes) return std::nullopt;
    return CachedBytes{.file = std::move(file)};
  }
  std::string bytes(size_bytes + 1, '\0');
  if (pread(file.get(), bytes.data(), bytes.size(), 0) != size_bytes) return std::nullopt;
  bytes.pop_back();
  return CachedBytes{.bytes = std::move(bytes)};
}

bool ContentsMatch(const CachedBytes& contents, const CacheEntry& entry) {
  Sha256 hash;
  hash.Add(contents.bytes);
  const auto ignore = [](absl::string_view) { return absl::OkStatus(); };
  if (contents.file.valid() &&
      (!ReadAndHash(contents.file, hash, ignore).ok() || lseek(contents.file.get(), 0, SEEK_SET) != 0)) {
    return false;
  }
  return entry.Matches(hash.FinishRaw());
}

}  // namespace

std::string EntryStore::GroupPath(SlotGroup group) const { return absl::StrCat(directory_, "/", group); }

std::string EntryStore::SlotPath(SlotId slot) const {
  return absl::StrCat(directory_, "/", slot / kSlotsPerGroup, "/", slot % kSlotsPerGroup);
}

UseStamp EntryStore::StampAt(Time time) const {
  return first_stamp_ + std::chrono::nanoseconds(std::max(time, open_time_) - open_time_).count();
}

UseStamp EntryStore::ProtectedFrom() const {
  const std::optional<Time> since = grants_.OldestJobGrantTime();
  if (!since) return kMaxUseStamp;
  return std::min(StampAt(*since), *since <= inherit_deadline_ ? inherited_protected_from_ : kMaxUseStamp);
}

bool EntryStore::IsCurrent(const Handle& handle) const {
  return table_[handle.slot].generation == handle.row.generation;
}

CacheEntry EntryStore::RecordOf(SlotId slot) const {
  return table_[slot].state == SlotTable::State::kLive ? table_[slot].entry : CacheEntry{};
}

std::optional<EntryStore::Handle> EntryStore::FindAndTouch(const EntryKey& key) {
  const MutexLock lock(mutex_);
  const std::optional<SlotId> slot = table_.Find(key);
  if (!slot) return std::nullopt;
  table_.Touch(*slot, StampAt(Time::clock::now()));
  return Handle{*slot, table_[*slot]};
}

absl::StatusOr<CachedBytes> EntryStore::Read(const EntryKey& key, IoMode mode) {
  while (const std::optional<Handle> handle = FindAndTouch(key)) {
    absl::StatusOr<CachedBytes> contents = Read(*handle, mode);
    if (!absl::IsNotFound(contents.status())) return contents;  // Otherwise a new entry may have replaced it.
  }
  return CacheMissError();
}

absl::StatusOr<CachedBytes> EntryStore::Read(const Handle& handle, IoMode mode) {
  const CacheEntry& entry = handle.row.entry;
  if (!handle.row.is_verified && mode == IoMode::kNonBlocking && entry.size_bytes > kMaxBytesToVerifyWithoutBlocking) {
    return absl::UnavailableError("this entry must be checked first");
  }
  Fd file(open(SlotPath(handle.slot).c_str(), O_RDONLY | O_CLOEXEC));
  if (!file.valid() && (errno == EMFILE || errno == ENFILE || errno == ENOMEM)) {
    return SystemError(errno, "cannot open a file of the cache");
  }
  std::optional<CachedBytes> contents = LoadContents(std::move(file), entry.size_bytes);
  if (!contents || !(handle.row.is_verified || ContentsMatch(*contents, entry))) {
    DropDamaged(handle);
    return CacheMissError();
  }
  // The slot may have been given to another entry before the file was opened.
  const MutexLock lock(mutex_);
  if (!IsCurrent(handle)) return CacheMissError();
  table_.MarkVerified(handle.slot);
  return *std::move(contents);
}

absl::Status EntryStore::Require(const EntryKey& key, int64_t size_bytes, IoMode mode) {
  const std::optional<Handle> handle = FindAndTouch(key);
  if (!handle || handle->row.entry.size_bytes != size_bytes) return CacheMissError();
  struct stat info {};
  if (handle->row.is_verified && stat(SlotPath(handle->slot).c_str(), &info) == 0 && info.st_size == size_bytes) {
    return absl::OkStatus();
  }
  return Read(key, mode).status();
}

std::optional<EntryStore::OpenedEntry> EntryStore::OpenUnverified(const EntryKey& key) {
  const std::optional<Handle> handle = FindAndTouch(key);
  if (!handle) return std::nullopt;
  Fd file(open(SlotPath(handle->slot).c_str(), O_RDONLY | O_CLOEXEC));
  if (!file.valid() || FileSize(file).value_or(-1) != handle->row.entry.size_bytes) return std::nullopt;
  return OpenedEntry{*handle, std::move(file)};
}

bool EntryStore::MarkVerified(const Handle& handle) {
  const MutexLock lock(mutex_);
  if (!IsCurrent(handle)) return false;
  table_.MarkVerified(handle.slot);
  table_.Touch(handle.slot, StampAt(Time::clock::now()));
  return true;
}

absl::StatusOr<SlotId> EntryStore::Reserve(SlotId slot, int64_t size_bytes, IoMode mode) {
  if (size_bytes > max_bytes_)
    return absl::ResourceExhaustedError("this is larger than the whole cache; raise cache_mb");
  if (is_swept_) {
    if (const std::optional<SlotId> reserved = TryReserve(slot, size_bytes)) return *reserved;
  }
  if (mode == IoMode::kNonBlocking) return absl::UnavailableError("room must be made first");
  const MutexLock lock(eviction_mutex_);
  SweepOrphans(size_bytes + 1, Time::max());
  bool has_scrubbed = false;
  while (true) {
    if (const std::optional<SlotId> reserved = TryReserve(slot, size_bytes)) return *reserved;
    if (EvictFor(slot, size_bytes)) continue;
    if (std::exchange(has_scrubbed, true)) {
      const MutexLock table_lock(mutex_);
      if (table_.budget_bytes() < max_bytes_) return LowDiskError();
      return absl::ResourceExhaustedError("the cache is full of what running builds need; raise cache_mb");
    }
    ScrubForSpace();
  }
}

std::optional<SlotId> EntryStore::TryReserve(SlotId slot, int64_t size_bytes) {
  const MutexLock lock(mutex_);
  if (table_.Shortfall(slot, size_bytes) > 0) return std::nullopt;
  if (slot == SlotTable::kNoSlot) slot = table_.Allocate();
  table_.Resize(slot, size_bytes);
  return slot;
}

bool EntryStore::EvictFor(SlotId slot, int64_t size_bytes) {
  std::vector<SlotId> victims;
  {
    const MutexLock lock(mutex_);
    const int64_t shortfall = table_.Shortfall(slot, size_bytes);
    if (shortfall <= 0) return true;
    victims = table_.ChooseVictims(shortfall, ProtectedFrom());
    for (const SlotId victim : victims) table_.Unpublish(victim);
  }
  for (const SlotId victim : victims) Discard(victim);
  return !victims.empty();
}

absl::StatusOr<Fd> EntryStore::Create(SlotId slot) {
  // This always creates a new file, since a reader may still have the slot's previous file open.
  constexpr int kFlags = O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC;
  const std::string path = SlotPath(slot);
  if (Fd file(open(path.c_str(), kFlags, 0644)); file.valid()) return file;
  if (errno == EEXIST) RETURN_IF_ERROR(RemoveTree(path));
  RETURN_IF_ERROR(MakeDirectories(GroupPath(slot / kSlotsPerGroup)));
  return OpenFile(path, kFlags);
}

absl::Status EntryStore::CheckDisk() const { return is_out_of_disk_ ? LowDiskError() : absl::OkStatus(); }

void EntryStore::Commit(SlotId slot, CacheEntry entry) {
  std::optional<SlotId> replaced;
  {
    const MutexLock lock(mutex_);
    replaced = table_.Find(entry.key);
    if (replaced) {
      if (entry.key.kind == EntryKey::Kind::kCas) entry.job_id = table_[*replaced].entry.job_id;
      table_.Unpublish(*replaced);
    }
    entry.last_use = StampAt(Time::clock::now());
    table_.Publish(slot, entry);
  }
  SaveSlot(slot);
  if (replaced) Discard(*replaced);
}

void EntryStore::Discard(SlotId slot) {
  SaveSlot(slot);
  unlink(SlotPath(slot).c_str());
  const MutexLock lock(mutex_);
  table_.Release(slot);
}

void EntryStore::DropDamaged(const Handle& handle) {
  {
    const MutexLock lock(mutex_);
    if (!IsCurrent(handle)) return;
    table_.Unpublish(handle.slot);
    if (unscrubbed_groups_ == 0) unscrubbed_groups_ = table_.groups();  // Files are seldom lost alone.
  }
  Discard(handle.slot);
}

void EntryStore::SaveSlot(SlotId slot) {
  const MutexLock index_lock(index_mutex_);
  CacheEntry record;
  {
    const MutexLock lock(mutex_);
    record = RecordOf(slot);
  }
  index_.Write(slot, {&record, 1}).IgnoreError();  // Maintain then rewrites the index, and reports any error.
}

EntryStore::Usage EntryStore::usage() const {
  const MutexLock lock(mutex_);
  return {table_.entries(), table_.used_bytes()};
}

}  // namespace wheelfarm
