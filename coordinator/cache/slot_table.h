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

// The cache's entries in memory, by key and in order of use, and the disk space that they take. It decides, and touches
// no file. About 82 bytes an entry. Not thread-safe.
//
// A slot goes round: free, Claim, busy, Publish, live, Withdraw, busy, Release, free. Its space counts until it is
// free, and while it is busy one caller owns its file.
class SlotTable {
 public:
  enum class State : uint8_t { kFree, kBusy, kLive };
  static constexpr Slot kNoSlot = std::numeric_limits<Slot>::max();
  // Bounds the memory to about 200 MB.
  static constexpr Slot kMaxGroups = 10000;

  struct Row {
    Entry entry;
    Slot older = kNoSlot;
    Slot newer = kNoSlot;
    // Changes when an entry leaves the slot.
    uint32_t generation = 0;
    State state = State::kFree;
    // Whether the bytes were written or checked since start-up.
    bool is_verified = false;
  };

  explicit SlotTable(int64_t max_bytes);
  SlotTable(const SlotTable&) = delete;
  SlotTable& operator=(const SlotTable&) = delete;

  // At start-up: Restore each slot in turn, then Rebuild.
  void Restore(Slot slot, const Entry& entry);
  void Rebuild();
  // After the limit was lowered and the surplus evicted, gives up the groups that can no longer be filled, moving
  // their entries to other slots.
  void Compact(absl::FunctionRef<void(Slot from, Slot to)> move_file);

  const Row& operator[](Slot slot) const { return (*groups_[slot / kSlotsPerGroup])[slot % kSlotsPerGroup]; }
  std::optional<Slot> Find(const EntryKey& key) const;
  Slot groups() const { return groups_.size(); }
  Slot slots() const { return groups() * kSlotsPerGroup; }
  int64_t entries() const { return std::ssize(by_key_); }
  int64_t used_bytes() const;
  Stamp last_use() const { return newest_ == kNoSlot ? 0 : (*this)[newest_].entry.last_use; }

  // A second limit, which may change at any time. The lower of the two holds for Shortfall.
  void SetBudget(int64_t bytes) { budget_bytes_ = std::min(bytes, max_bytes_); }
  int64_t budget_bytes() const { return budget_bytes_; }

  // How many bytes must be freed before a busy slot, or a new one for kNoSlot, may hold `size_bytes`.
  int64_t Shortfall(Slot slot, int64_t size_bytes) const;
  // The least recently used entries that take `bytes` between them; none if those used before `needed_from` are too
  // few.
  std::vector<Slot> Victims(int64_t bytes, Stamp needed_from) const;

  Slot Claim();
  void Resize(Slot slot, int64_t size_bytes);
  // No live entry may have the same key.
  void Publish(Slot slot, const Entry& entry);
  void Withdraw(Slot slot);
  void Release(Slot slot);

  void Touch(Slot slot, Stamp now);
  void MarkVerified(Slot slot) { At(slot).is_verified = true; }
  // The groups in which an entry was touched since the last call.
  std::vector<Slot> TakeTouchedGroups();

 private:
  // Lets the set hold bare slots, and be searched by key.
  struct ByKey {
    using is_transparent = void;
    const EntryKey& KeyOf(Slot slot) const { return (*table)[slot].entry.key; }
    static const EntryKey& KeyOf(const EntryKey& key) { return key; }
    std::size_t operator()(const auto& one) const { return Hash(KeyOf(one)); }
    bool operator()(const auto& one, const auto& other) const { return KeyOf(one) == KeyOf(other); }
    const SlotTable* table;
  };

  static std::size_t Hash(const EntryKey& key);
  Row& At(Slot slot) { return (*groups_[slot / kSlotsPerGroup])[slot % kSlotsPerGroup]; }
  void AddGroup();
  void LinkAsNewest(Slot slot);
  void Unlink(Slot slot);

  const int64_t max_bytes_;
  const Slot max_groups_;
  int64_t budget_bytes_ = max_bytes_;
  std::vector<std::unique_ptr<std::array<Row, kSlotsPerGroup>>> groups_;
  absl::flat_hash_set<Slot, ByKey, ByKey> by_key_{0, ByKey{this}, ByKey{this}};
  std::vector<Slot> free_;
  absl::flat_hash_set<Slot> touched_groups_;
  Slot oldest_ = kNoSlot;
  Slot newest_ = kNoSlot;
  int64_t file_bytes_ = 0;
};

}  // namespace wheelfarm
