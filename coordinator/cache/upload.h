#pragma once

#include <absl/status/status.h>

#include <optional>
#include <string>

#include "common/base/digest.h"
#include "coordinator/cache/entry_store.h"

namespace wheelfarm {

// Writes one entry into the cache, in constant memory. Unless Finish succeeds, it leaves nothing behind. It is not
// thread-safe.
//
// If the cache already has the file, the upload only compares its bytes with the existing entry, which needs no space
// and no write. At the first difference it starts to write a new entry, which repairs the damaged one.
//
// After either of these errors, the upload must be destroyed:
// * INVALID_ARGUMENT: the entry is too large, or a file's bytes do not match its key.
// * RESOURCE_EXHAUSTED: the cache or the disk is full.
class CacheUpload {
 public:
  // `expected_bytes` is 0 if the size is not known.
  CacheUpload(EntryStore& store, const EntryKey& key, int64_t job_id, int64_t expected_bytes, int64_t max_bytes);
  CacheUpload(const CacheUpload&) = delete;
  CacheUpload& operator=(const CacheUpload&) = delete;
  ~CacheUpload();

  // Reserves space for that many more bytes, so that Write need not evict entries.
  absl::Status ReserveSpace(std::size_t bytes, IoMode mode);
  absl::Status Write(absl::string_view bytes);
  absl::Status Finish();

 private:
  absl::Status Reserve(int64_t bytes, IoMode mode);
  absl::Status Flush();
  absl::Status WriteToSlot(absl::string_view bytes);
  absl::Status CopyMatchedBytes();

  EntryStore& store_;
  const EntryKey key_;
  const int64_t job_id_;
  const int64_t expected_bytes_;
  const int64_t max_bytes_;
  const std::size_t buffer_capacity_;

  Sha256 hash_;
  std::string buffer_;
  // The existing entry, for as long as the upload matches it.
  std::optional<EntryStore::OpenedEntry> existing_;
  int64_t matched_bytes_ = 0;

  SlotId slot_ = SlotTable::kNoSlot;
  Fd file_;
  int64_t reserved_bytes_ = 0;
  int64_t stored_bytes_ = 0;
};

}  // namespace wheelfarm
