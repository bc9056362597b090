#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include <array>
#include <string>

#include "common/base/cancellation.h"
#include "common/base/mutex.h"
#include "coordinator/db/database.h"
#include "coordinator/storage/blob_store.h"
#include "coordinator/storage/log_file.h"

namespace wheelfarm {

// The logs of attempts. A log is a plain "live" file while its attempt runs, and is then archived as a compressed blob.
// It is thread-safe.
class LogStore {
 public:
  static constexpr int64_t kMaxLogBytes = int64_t{4} << 30;

  // `directory` must exist. `database` and `blobs` must outlive the store.
  LogStore(fs::path directory, Database& database, const BlobStore& blobs)
      : directory_(std::move(directory)), database_(database), blobs_(blobs) {}

  // Appends the part of `bytes` that lies past the log's end, unless that would leave a gap, so repeating a call is
  // harmless. Returns the log's size, all of which survives a power cut. Nothing is written unless `check_running`
  // returns OK. Fails with OUT_OF_RANGE past kMaxLogBytes, and with RESOURCE_EXHAUSTED if the disk is full.
  absl::StatusOr<int64_t> Append(const std::string& attempt_id, int64_t offset, absl::string_view bytes,
                                 absl::FunctionRef<absl::Status()> check_running);

  // An attempt without a log reads as empty, and a removed log reads as one line that says so.
  absl::StatusOr<LogReader> Open(const std::string& attempt_id);

  // Streams the log from `offset` on, in constant memory. While this skips through an archive, the sink receives empty
  // pieces so that it can cancel.
  absl::Status Read(const std::string& attempt_id, int64_t offset, ByteSink sink);

  // Archives the logs of all attempts that have ended. Call this from one thread.
  absl::Status ArchiveEnded(const CancellationToken& stop = {});

  // Removes the live files that a kill left behind just after they were archived.
  absl::Status RemoveArchived();

 private:
  fs::path LivePath(const std::string& attempt_id) const { return directory_ / (attempt_id + ".log"); }
  Mutex& AppendMutex(const std::string& attempt_id);
  absl::Status Archive(const std::string& attempt_id);

  const fs::path directory_;
  Database& database_;
  const BlobStore& blobs_;
  // Each of these guards the live files of the attempts whose ids hash to it.
  std::array<Mutex, 64> append_mutexes_;
};

}  // namespace wheelfarm
