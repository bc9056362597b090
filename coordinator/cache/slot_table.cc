#include "coordinator/cache/slot_table.h"

#include <absl/hash/hash.h>

#include <algorithm>

namespace wheelfarm {
namespace {

constexpr int64_t kBlockBytes = 4096;
// This covers the top directory, and the index's header and last block.
constexpr int64_t kFixedBytes = 3 * kBlockBytes;
// This covers a group's directory, its name, and its part of the index.
constexpr int64_t kGroupBytes = 5 * kBlockBytes;

// Returns the disk space of a file: whole blocks, at least one, plus the blocks that map a large file's data.
int64_t DiskBytes(int64_t size_bytes) {
  const int64_t blocks = std::max<int64_t>(1, (size_bytes + kBlockBytes - 1) / kBlockBytes);
  return (blocks + blocks / 512) * kBlockBytes;
}

}  // namespace

SlotTable::SlotTable(int64_t max_bytes)
    : max_bytes_(max_bytes),
      max_groups_(std::clamp<int64_t>(max_bytes / (kSlotsPerGroup * kBlockBytes + kGroupBytes) + 1, 1, kMaxGroups)) {}

std::size_t SlotTable::Hash(const EntryKey& key) {
  return absl::Hash<absl::string_view>()({key.digest.data(), key.digest.size()});
}

void SlotTable::Restore(SlotId slot, const CacheEntry& entry) {
  if (entry.key.kind == EntryKey::Kind::kNone || slot >= kMaxGroups * kSlotsPerGroup) return;
  while (slot >= slots()) AddGroup();
  At(slot) = {.entry = entry, .state = State::kLive};
}

void SlotTable::Rebuild() {
  by_key_.clear();
  by_key_.reserve(slots());
  std::vector<std::pair<UseStamp, SlotId>> by_use;
  by_use.reserve(slots());
  for (SlotId slot = 0; slot < slots(); ++slot) {
    if (At(slot).state != State::kLive) continue;
    const auto [found, is_new] = by_key_.insert(slot);
    if (is_new) continue;
    // A key appears twice after a crash while one entry was replacing another. The newer entry wins.
    SlotId replaced = slot;
    if (At(slot).entry.last_use > At(*found).entry.last_use) {
      replaced = *found;
      by_key_.erase(found);
      by_key_.insert(slot);
    }
    At(replaced) = {};
    touched_groups_.insert(replaced / kSlotsPerGroup);
  }
  free_.clear();
  file_bytes_ = 0;
  for (SlotId slot = slots(); slot-- > 0;) {
    if (At(slot).state == State::kLive) {
      by_use.emplace_back(At(slot).entry.last_use, slot);
      file_bytes_ += DiskBytes(At(slot).entry.size_bytes);
    } else {
      free_.push_back(slot);
    }
  }
  std::sort(by_use.begin(), by_use.end());
  oldest_ = newest_ = kNoSlot;
  for (const auto& [last_use, slot] : by_use) LinkAsNewest(slot);
}

void SlotTable::Compact(absl::FunctionRef<void(SlotId from, SlotId to)> move_file) {
  if (groups() <= max_groups_) return;
  const SlotId end = max_groups_ * kSlotsPerGroup;
  SlotId to = 0;
  for (SlotId from = end; from < slots(); ++from) {
    if (At(from).state != State::kLive) continue;
    while (to < end && At(to).state != State::kFree) ++to;
    if (to == end) break;
    move_file(from, to);
    At(to) = At(from);
  }
  groups_.resize(max_groups_);
  touched_groups_.clear();
  Rebuild();
}

std::optional<SlotId> SlotTable::Find(const EntryKey& key) const {
  const auto found = by_key_.find(key);
  if (found == by_key_.end()) return std::nullopt;
  return *found;
}

int64_t SlotTable::used_bytes() const {
  return kFixedBytes + std::min(groups(), max_groups_) * kGroupBytes + file_bytes_;
}

int64_t SlotTable::Shortfall(SlotId slot, int64_t size_bytes) const {
  const int64_t over = used_bytes() + DiskBytes(size_bytes) - budget_bytes_;
  if (slot != kNoSlot) return over - DiskBytes((*this)[slot].entry.size_bytes);
  if (!free_.empty()) return over;
  // Any victim leaves a free slot, which saves adding a group.
  return groups() < max_groups_ && over + kGroupBytes <= 0 ? 0 : std::max<int64_t>(over, 1);
}

std::vector<SlotId> SlotTable::ChooseVictims(int64_t bytes, UseStamp protected_from) const {
  std::vector<SlotId> victims;
  for (SlotId slot = oldest_; bytes > 0; slot = (*this)[slot].newer) {
    if (slot == kNoSlot || (*this)[slot].entry.last_use >= protected_from) return {};
    victims.push_back(slot);
    bytes -= DiskBytes((*this)[slot].entry.size_bytes);
  }
  return victims;
}

SlotId SlotTable::Allocate() {
  if (free_.empty()) {
    AddGroup();
    for (SlotId i = 1; i <= kSlotsPerGroup; ++i) free_.push_back(slots() - i);
  }
  const SlotId slot = free_.back();
  free_.pop_back();
  At(slot).state = State::kBusy;
  file_bytes_ += DiskBytes(0);
  return slot;
}

void SlotTable::Resize(SlotId slot, int64_t size_bytes) {
  file_bytes_ += DiskBytes(size_bytes) - DiskBytes(std::exchange(At(slot).entry.size_bytes, size_bytes));
}

void SlotTable::Publish(SlotId slot, const CacheEntry& entry) {
  Resize(slot, entry.size_bytes);
  Row& row = At(slot);
  row.entry = entry;
  row.state = State::kLive;
  row.is_verified = true;
  by_key_.insert(slot);
  LinkAsNewest(slot);
}

void SlotTable::Unpublish(SlotId slot) {
  by_key_.erase(slot);
  Unlink(slot);
  At(slot).state = State::kBusy;
  ++At(slot).generation;
}

void SlotTable::Release(SlotId slot) {
  file_bytes_ -= DiskBytes(At(slot).entry.size_bytes);
  At(slot) = {.generation = At(slot).generation};
  free_.push_back(slot);
}

void SlotTable::Touch(SlotId slot, UseStamp now) {
  Unlink(slot);
  LinkAsNewest(slot);
  At(slot).entry.last_use = now;
  touched_groups_.insert(slot / kSlotsPerGroup);
}

std::vector<SlotGroup> SlotTable::TakeTouchedGroups() {
  std::vector<SlotGroup> touched(touched_groups_.begin(), touched_groups_.end());
  touched_groups_.clear();
  return touched;
}

void SlotTable::AddGroup() { groups_.push_back(std::make_unique<std::array<Row, kSlotsPerGroup>>()); }

void SlotTable::LinkAsNewest(SlotId slot) {
  At(slot).older = newest_;
  At(slot).newer = kNoSlot;
  (newest_ == kNoSlot ? oldest_ : At(newest_).newer) = slot;
  newest_ = slot;
}

void SlotTable::Unlink(SlotId slot) {
  const Row& row = At(slot);
  (row.older == kNoSlot ? oldest_ : At(row.older).newer) = row.newer;
  (row.newer == kNoSlot ? newest_ : At(row.newer).older) = row.older;
}

}  // namespace wheelfarm
