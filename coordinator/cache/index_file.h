#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/status.h>
#include <absl/types/span.h>

#include "common/base/files.h"
#include "coordinator/cache/entry.h"

namespace wheelfarm {

// The cache's entries on disk: a header, then one record for each slot, overwritten in place. Each record has its own
// CRC, so damage costs only the records that it touches, and there is no log to replay or compact. Not thread-safe.
class IndexFile {
 public:
  explicit IndexFile(fs::path path) : path_(std::move(path)) {}

  // Passes on the records in order, an empty entry for a damaged one. A file that is missing, unreadable or of another
  // format has none, and is not intact.
  void Load(absl::FunctionRef<void(const Entry&)> take);

  // False if the file was deleted, replaced or cut short, or a write failed. Reset cures that.
  bool IsIntact() const;
  // Starts a file with no records.
  absl::Status Reset();

  absl::Status Write(Slot first, absl::Span<Entry> entries);
  // Makes what was written survive a power cut.
  absl::Status Sync();

  // Running builds need the entries that were used from then on.
  Stamp needed_from() const { return needed_from_; }
  absl::Status SetNeededFrom(Stamp stamp);

 private:
  absl::Status WriteHeader();
  absl::Status WriteAt(int64_t offset, const void* bytes, std::size_t size);

  const fs::path path_;
  Fd file_;
  int64_t size_bytes_ = 0;
  bool has_failed_ = false;
  Stamp needed_from_ = kNever;
};

}  // namespace wheelfarm
