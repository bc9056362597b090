#pragma once

#include <absl/status/status.h>

#include <optional>
#include <string>

#include "common/base/digest.h"
#include "coordinator/cache/entry_store.h"

namespace wheelfarm {

// One entry on its way into the cache, in constant memory. Unless Finish succeeds it leaves nothing behind.
//
// A file that the cache has already is only compared with the stored one, which needs no room and no write. From the
// first difference on it is stored anew, which heals the entry.
//
// Errors, after which it must be destroyed:
// * INVALID_ARGUMENT: it is too large, or a file's bytes do not match its key.
// * RESOURCE_EXHAUSTED: the cache or the disk is full.
class CacheUpload {
 public:
  // `expected_bytes` is 0 if the size is not known.
  CacheUpload(EntryStore& store, const EntryKey& key, int64_t job_id, int64_t expected_bytes, int64_t max_bytes);
  CacheUpload(const CacheUpload&) = delete;
  CacheUpload& operator=(const CacheUpload&) = delete;
  ~CacheUpload();

  // Reserves room for that many more bytes, so that Write need not evict entries.
  absl::Status MakeRoom(std::size_t bytes, IoMode mode);
  absl::Status Write(absl::string_view bytes);
  absl::Status Finish();

 private:
  absl::Status Reserve(int64_t bytes, IoMode mode);
  absl::Status Flush();
  absl::Status Store(absl::string_view bytes);
  absl::Status LeaveTwin();

  EntryStore& store_;
  const EntryKey key_;
  const int64_t job_id_;
  const int64_t expected_bytes_;
  const int64_t max_bytes_;
  const std::size_t gather_bytes_;

  Sha256 hash_;
  std::string gathered_;
  // The stored entry that this one has repeated so far, and for how many bytes.
  std::optional<std::pair<EntryStore::Handle, Fd>> twin_;
  int64_t repeated_bytes_ = 0;

  Slot slot_ = SlotTable::kNoSlot;
  Fd file_;
  int64_t reserved_bytes_ = 0;
  int64_t stored_bytes_ = 0;
};

}  // namespace wheelfarm
