#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/status.h>
#include <absl/types/span.h>

#include "common/base/files.h"
#include "coordinator/cache/entry.h"

namespace wheelfarm {

// The cache's index on disk: a header, and then one record for each slot, overwritten in place. Each record has its own
// CRC, so damage loses only the records that it touches, and there is no log to replay or compact. It is not
// thread-safe.
class IndexFile {
 public:
  explicit IndexFile(fs::path path) : path_(std::move(path)) {}

  // Visits the records in slot order, with an empty entry in place of a damaged record. A file that is missing,
  // unreadable or of another format has no records, and is not intact.
  void Load(absl::FunctionRef<void(const CacheEntry&)> visit);

  // Returns false if the file was deleted, replaced or truncated, or if a write failed. The caller must then Reset it.
  bool IsIntact() const;
  // Replaces the file with one that has no records.
  absl::Status Reset();

  // Sets the CRC of each entry, and writes the entries to consecutive slots.
  absl::Status Write(SlotId first, absl::Span<CacheEntry> entries);
  // Makes what was written survive a power cut.
  absl::Status Sync();

  // The header records the stamp from which entries are protected for running builds.
  UseStamp protected_from() const { return protected_from_; }
  absl::Status SetProtectedFrom(UseStamp stamp);

 private:
  absl::Status WriteHeader();
  absl::Status WriteAt(int64_t offset, const void* bytes, std::size_t size);

  const fs::path path_;
  Fd file_;
  int64_t size_bytes_ = 0;
  bool has_failed_ = false;
  UseStamp protected_from_ = kMaxUseStamp;
};

}  // namespace wheelfarm
