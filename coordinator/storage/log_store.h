#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include <array>
#include <mutex>
#include <string>

#include "common/base/cancellation.h"
#include "coordinator/db/database.h"
#include "coordinator/storage/blob_store.h"
#include "coordinator/storage/log_reader.h"

namespace wheelfarm {

// Attempts' logs: a plain file while the attempt runs, then a zstd blob. Thread-safe.
class LogStore {
 public:
  // In place of the digest of a log that is no longer kept.
  static constexpr const char* kRemoved = "removed";

  static constexpr int64_t kMaxLogBytes = int64_t{4} << 30;

  // `directory` must exist.
  LogStore(fs::path directory, Database& database, const BlobStore& blobs)
      : directory_(std::move(directory)), database_(database), blobs_(blobs) {}

  // Adds the part of `bytes` that lies past the log's end, unless that would leave a gap, and returns the log's size.
  // All of that size survives a power cut. Nothing is written unless `check_running` returns OK.
  absl::StatusOr<int64_t> Append(const std::string& attempt_id, int64_t offset, absl::string_view bytes,
                                 absl::FunctionRef<absl::Status()> check_running);

  absl::StatusOr<LogReader> Open(const std::string& attempt_id);

  // Streams what the log holds from `offset` on, in constant memory. The sink gets empty pieces while an archived
  // log is skipped through, so that it can give up.
  absl::Status Read(const std::string& attempt_id, int64_t offset, ByteSink sink);

  // Compresses the logs of all attempts that have ended. Call it from one thread.
  absl::Status ArchiveEnded(const CancellationToken& stop = {});

  // Removes the plain files that a kill left behind just after they were archived.
  absl::Status RemoveArchived();

 private:
  fs::path LivePath(const std::string& attempt_id) const { return directory_ / (attempt_id + ".log"); }
  std::mutex& MutexOf(const std::string& attempt_id);
  absl::Status Archive(const std::string& attempt_id);

  fs::path directory_;
  Database& database_;
  const BlobStore& blobs_;
  // Held while appending to a log whose id hashes there.
  std::array<std::mutex, 64> append_mutexes_;
};

}  // namespace wheelfarm
