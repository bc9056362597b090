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

// Up to here one read and one send beat sendfile.
constexpr int64_t kMaxBytesInMemory = 32 << 10;
constexpr int64_t kMaxBytesToCheckInHaste = 1 << 20;

absl::Status Miss() { return absl::NotFoundError("not in the cache"); }

absl::Status DiskIsLow() {
  return absl::ResourceExhaustedError("the cache has all the room that its disk can spare; free some space there");
}

// Nothing if the file is unreadable or of another size.
std::optional<CachedBytes> Load(Fd file, int64_t size_bytes) {
  if (size_bytes > kMaxBytesInMemory) {
    if (FileSize(file).value_or(-1) != size_bytes) return std::nullopt;
    return CachedBytes{.file = std::move(file)};
  }
  std::string bytes(size_bytes + 1, '\0');
  if (pread(file.get(), bytes.data(), bytes.size(), 0) != size_bytes) return std::nullopt;
  bytes.pop_back();
  return CachedBytes{.bytes = std::move(bytes)};
}

bool IsSound(const CachedBytes& contents, const Entry& entry) {
  Sha256 hash;
  hash.Add(contents.bytes);
  const auto add = [&](absl::string_view piece) {
    hash.Add(piece);
    return absl::OkStatus();
  };
  if (contents.file.valid() &&
      (!ReadInChunks(contents.file, add).ok() || lseek(contents.file.get(), 0, SEEK_SET) != 0)) {
    return false;
  }
  return entry.Matches(hash.FinishRaw());
}

}  // namespace

std::string EntryStore::GroupPath(Slot group) const { return absl::StrCat(directory_, "/", group); }

std::string EntryStore::SlotPath(Slot slot) const {
  return absl::StrCat(directory_, "/", slot / kSlotsPerGroup, "/", slot % kSlotsPerGroup);
}

Stamp EntryStore::StampAt(Time time) const {
  return first_stamp_ + std::chrono::nanoseconds(std::max(time, opened_) - opened_).count();
}

Stamp EntryStore::NeededFrom() const {
  const std::optional<Time> since = grants_.BuildingSince();
  if (!since) return kNever;
  return std::min(StampAt(*since), *since <= heirs_until_ ? inherited_needed_from_ : kNever);
}

bool EntryStore::IsCurrent(const Handle& handle) const {
  return table_[handle.slot].generation == handle.row.generation;
}

Entry EntryStore::RecordOf(Slot slot) const {
  return table_[slot].state == SlotTable::State::kLive ? table_[slot].entry : Entry{};
}

std::optional<EntryStore::Handle> EntryStore::Use(const EntryKey& key) {
  const std::lock_guard lock(mutex_);
  const std::optional<Slot> slot = table_.Find(key);
  if (!slot) return std::nullopt;
  table_.Touch(*slot, StampAt(Time::clock::now()));
  return Handle{*slot, table_[*slot]};
}

absl::StatusOr<CachedBytes> EntryStore::Read(const EntryKey& key, IoMode mode) {
  while (const std::optional<Handle> handle = Use(key)) {
    absl::StatusOr<CachedBytes> contents = Read(*handle, mode);
    if (!absl::IsNotFound(contents.status())) return contents;  // Otherwise it is gone, but may have a successor.
  }
  return Miss();
}

absl::StatusOr<CachedBytes> EntryStore::Read(const Handle& handle, IoMode mode) {
  const Entry& entry = handle.row.entry;
  if (!handle.row.is_verified && mode == IoMode::kNonBlocking && entry.size_bytes > kMaxBytesToCheckInHaste) {
    return absl::UnavailableError("this entry must be checked first");
  }
  Fd file(open(SlotPath(handle.slot).c_str(), O_RDONLY | O_CLOEXEC));
  if (!file.valid() && (errno == EMFILE || errno == ENFILE || errno == ENOMEM)) {
    return SystemError(errno, "cannot open a file of the cache");
  }
  std::optional<CachedBytes> contents = Load(std::move(file), entry.size_bytes);
  if (!contents || !(handle.row.is_verified || IsSound(*contents, entry))) {
    Drop(handle);
    return Miss();
  }
  // The slot may have been given to another entry before the file was opened.
  const std::lock_guard lock(mutex_);
  if (!IsCurrent(handle)) return Miss();
  table_.MarkVerified(handle.slot);
  return *std::move(contents);
}

absl::Status EntryStore::Require(const EntryKey& key, int64_t size_bytes, IoMode mode) {
  const std::optional<Handle> handle = Use(key);
  if (!handle || handle->row.entry.size_bytes != size_bytes) return Miss();
  struct stat info {};
  if (handle->row.is_verified && stat(SlotPath(handle->slot).c_str(), &info) == 0 && info.st_size == size_bytes) {
    return absl::OkStatus();
  }
  return Read(key, mode).status();
}

std::optional<std::pair<EntryStore::Handle, Fd>> EntryStore::Peek(const EntryKey& key) {
  const std::optional<Handle> handle = Use(key);
  if (!handle) return std::nullopt;
  Fd file(open(SlotPath(handle->slot).c_str(), O_RDONLY | O_CLOEXEC));
  if (!file.valid() || FileSize(file).value_or(-1) != handle->row.entry.size_bytes) return std::nullopt;
  return std::pair(*handle, std::move(file));
}

bool EntryStore::Confirm(const Handle& handle) {
  const std::lock_guard lock(mutex_);
  if (!IsCurrent(handle)) return false;
  table_.MarkVerified(handle.slot);
  table_.Touch(handle.slot, StampAt(Time::clock::now()));
  return true;
}

absl::StatusOr<Slot> EntryStore::Reserve(Slot slot, int64_t size_bytes, IoMode mode) {
  if (size_bytes > max_bytes_)
    return absl::ResourceExhaustedError("this is larger than the whole cache; raise cache_mb");
  if (is_swept_) {
    if (const std::optional<Slot> taken = TakeRoom(slot, size_bytes)) return *taken;
  }
  if (mode == IoMode::kNonBlocking) return absl::UnavailableError("room must be made first");
  const std::lock_guard lock(room_mutex_);
  RemoveStrays(size_bytes + 1, Time::max());
  bool has_searched = false;
  while (true) {
    if (const std::optional<Slot> taken = TakeRoom(slot, size_bytes)) return *taken;
    if (EvictFor(slot, size_bytes)) continue;
    if (std::exchange(has_searched, true)) {
      const std::lock_guard table_lock(mutex_);
      if (table_.budget_bytes() < max_bytes_) return DiskIsLow();
      return absl::ResourceExhaustedError("the cache is full of what running builds need; raise cache_mb");
    }
    LookForLostSpace();
  }
}

std::optional<Slot> EntryStore::TakeRoom(Slot slot, int64_t size_bytes) {
  const std::lock_guard lock(mutex_);
  if (table_.Shortfall(slot, size_bytes) > 0) return std::nullopt;
  if (slot == SlotTable::kNoSlot) slot = table_.Claim();
  table_.Resize(slot, size_bytes);
  return slot;
}

bool EntryStore::EvictFor(Slot slot, int64_t size_bytes) {
  std::vector<Slot> victims;
  {
    const std::lock_guard lock(mutex_);
    const int64_t shortfall = table_.Shortfall(slot, size_bytes);
    if (shortfall <= 0) return true;
    victims = table_.Victims(shortfall, NeededFrom());
    for (const Slot victim : victims) table_.Withdraw(victim);
  }
  for (const Slot victim : victims) Discard(victim);
  return !victims.empty();
}

absl::StatusOr<Fd> EntryStore::Create(Slot slot) {
  // Always a new file, since a reader may still hold the slot's last one.
  constexpr int kFlags = O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC;
  const std::string path = SlotPath(slot);
  if (Fd file(open(path.c_str(), kFlags, 0644)); file.valid()) return file;
  if (errno == EEXIST) RETURN_IF_ERROR(RemoveTree(path));
  RETURN_IF_ERROR(MakeDirectories(GroupPath(slot / kSlotsPerGroup)));
  return OpenFile(path, kFlags);
}

absl::Status EntryStore::CheckDisk() const { return is_out_of_disk_ ? DiskIsLow() : absl::OkStatus(); }

void EntryStore::Commit(Slot slot, Entry entry) {
  std::optional<Slot> replaced;
  {
    const std::lock_guard lock(mutex_);
    replaced = table_.Find(entry.key);
    if (replaced) {
      if (entry.key.kind == EntryKey::Kind::kFile) entry.job_id = table_[*replaced].entry.job_id;
      table_.Withdraw(*replaced);
    }
    entry.last_use = StampAt(Time::clock::now());
    table_.Publish(slot, entry);
  }
  SaveSlot(slot);
  if (replaced) Discard(*replaced);
}

void EntryStore::Discard(Slot slot) {
  SaveSlot(slot);
  unlink(SlotPath(slot).c_str());
  const std::lock_guard lock(mutex_);
  table_.Release(slot);
}

void EntryStore::Drop(const Handle& handle) {
  {
    const std::lock_guard lock(mutex_);
    if (!IsCurrent(handle)) return;
    table_.Withdraw(handle.slot);
    if (unaudited_groups_ == 0) unaudited_groups_ = table_.groups();  // Files are seldom lost alone.
  }
  Discard(handle.slot);
}

void EntryStore::SaveSlot(Slot slot) {
  const std::lock_guard index_lock(index_mutex_);
  std::unique_lock lock(mutex_);
  Entry record = RecordOf(slot);
  lock.unlock();
  index_.Write(slot, {&record, 1}).IgnoreError();  // Maintain then writes the index anew, and reports what fails.
}

EntryStore::Usage EntryStore::usage() const {
  const std::lock_guard lock(mutex_);
  return {table_.entries(), table_.used_bytes()};
}

}  // namespace wheelfarm
