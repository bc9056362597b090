#pragma once

#include <absl/container/flat_hash_set.h>
#include <absl/functional/function_ref.h>

#include <algorithm>
#include <array>
#include <memory>
#include <optional>
#include <vector>

#include "coordinator/cache/entry.h"

namespace wheelfarm {

// The cache's entries in memory, by key and in order of use, with the disk space that they take. It chooses what to
// evict but touches no file. It uses about 82 bytes for each entry, and is not thread-safe.
//
// A slot's life is: free, Allocate, busy, Publish, live, Unpublish, busy, Release, free. Its space counts until it is
// free, and while it is busy one caller owns its file.
class SlotTable {
 public:
  enum class State : uint8_t { kFree, kBusy, kLive };
  static constexpr SlotId kNoSlot = std::numeric_limits<SlotId>::max();
  // This bounds the memory to about 200 MB.
  static constexpr SlotGroup kMaxGroups = 10000;

  struct Row {
    CacheEntry entry;
    // These link the live slots in order of use.
    SlotId older = kNoSlot;
    SlotId newer = kNoSlot;
    // This changes whenever an entry leaves the slot.
    uint32_t generation = 0;
    State state = State::kFree;
    // This is true if the contents were written or checked since start-up.
    bool is_verified = false;
  };

  explicit SlotTable(int64_t max_bytes);
  SlotTable(const SlotTable&) = delete;
  SlotTable& operator=(const SlotTable&) = delete;

  // At start-up, call Restore for each slot in order, and then Rebuild.
  void Restore(SlotId slot, const CacheEntry& entry);
  void Rebuild();
  // Drops the groups that a lowered size limit can no longer fill, and moves their entries to other slots. Evict down
  // to the limit first.
  void Compact(absl::FunctionRef<void(SlotId from, SlotId to)> move_file);

  const Row& operator[](SlotId slot) const { return (*groups_[slot / kSlotsPerGroup])[slot % kSlotsPerGroup]; }
  std::optional<SlotId> Find(const EntryKey& key) const;
  SlotGroup groups() const { return groups_.size(); }
  SlotId slots() const { return groups() * kSlotsPerGroup; }
  int64_t entries() const { return std::ssize(by_key_); }
  int64_t used_bytes() const;
  UseStamp last_use() const { return newest_ == kNoSlot ? 0 : (*this)[newest_].entry.last_use; }

  // The budget is the size limit that Shortfall applies. It follows the free disk space, up to `max_bytes`.
  void SetBudget(int64_t bytes) { budget_bytes_ = std::min(bytes, max_bytes_); }
  int64_t budget_bytes() const { return budget_bytes_; }

  // Returns how many bytes must be freed before a busy slot, or a new slot for kNoSlot, can grow to `size_bytes`.
  int64_t Shortfall(SlotId slot, int64_t size_bytes) const;
  // Returns the least recently used entries that together take `bytes`. Returns none if the entries that were last used
  // before `protected_from` take less than that.
  std::vector<SlotId> ChooseVictims(int64_t bytes, UseStamp protected_from) const;

  SlotId Allocate();
  void Resize(SlotId slot, int64_t size_bytes);
  // No live entry may have the same key.
  void Publish(SlotId slot, const CacheEntry& entry);
  void Unpublish(SlotId slot);
  void Release(SlotId slot);

  void Touch(SlotId slot, UseStamp now);
  void MarkVerified(SlotId slot) { At(slot).is_verified = true; }
  // Returns the groups in which an entry was touched since the last call.
  std::vector<SlotGroup> TakeTouchedGroups();

 private:
  // This hash and equality let the set store only slot numbers, and yet be searched by key.
  struct ByKey {
    using is_transparent = void;
    const EntryKey& KeyOf(SlotId slot) const { return (*table)[slot].entry.key; }
    static const EntryKey& KeyOf(const EntryKey& key) { return key; }
    std::size_t operator()(const auto& one) const { return Hash(KeyOf(one)); }
    bool operator()(const auto& one, const auto& other) const { return KeyOf(one) == KeyOf(other); }
    const SlotTable* table;
  };

  static std::size_t Hash(const EntryKey& key);
  Row& At(SlotId slot) { return (*groups_[slot / kSlotsPerGroup])[slot % kSlotsPerGroup]; }
  void AddGroup();
  void LinkAsNewest(SlotId slot);
  void Unlink(SlotId slot);

  const int64_t max_bytes_;
  const SlotGroup max_groups_;
  int64_t budget_bytes_ = max_bytes_;
  std::vector<std::unique_ptr<std::array<Row, kSlotsPerGroup>>> groups_;
  absl::flat_hash_set<SlotId, ByKey, ByKey> by_key_{0, ByKey{this}, ByKey{this}};
  std::vector<SlotId> free_;
  absl::flat_hash_set<SlotGroup> touched_groups_;
  SlotId oldest_ = kNoSlot;
  SlotId newest_ = kNoSlot;
  int64_t file_bytes_ = 0;
};

}  // namespace wheelfarm
