#include "coordinator/storage/log_store.h"

#include <fcntl.h>
#include <unistd.h>

#include <limits>

#include "common/base/status.h"
#include "coordinator/db/disk_space.h"
#include "coordinator/db/file_records.h"

namespace wheelfarm {

Mutex& LogStore::AppendMutex(const std::string& attempt_id) {
  return append_mutexes_.at(std::hash<std::string>()(attempt_id) % append_mutexes_.size());
}

absl::StatusOr<int64_t> LogStore::Append(const std::string& attempt_id, int64_t offset, absl::string_view bytes,
                                         absl::FunctionRef<absl::Status()> check_running) {
  const MutexLock lock(AppendMutex(attempt_id));
  RETURN_IF_ERROR(check_running());
  ASSIGN_OR_RETURN(const Fd file, OpenFile(LivePath(attempt_id), O_WRONLY | O_CREAT | O_APPEND));
  ASSIGN_OR_RETURN(const int64_t size, FileSize(file));
  if (offset >= 0 && offset <= size && size - offset < std::ssize(bytes)) {
    if (offset + std::ssize(bytes) > kMaxLogBytes)
      return absl::OutOfRangeError("the log is over the farm's limit of 4 GiB; the rest is only on the worker");
    RETURN_IF_ERROR(CheckFreeSpace(directory_, bytes.size()));
    RETURN_IF_ERROR(WithContext(WriteAll(file, bytes.substr(size - offset)), "the coordinator's log store"));
  }
  if (fdatasync(file.get()) != 0) return SystemError(errno, "cannot sync a log");
  if (offset == 0) RETURN_IF_ERROR(SyncDirectory(directory_));
  return FileSize(file);
}

absl::StatusOr<LogReader> LogStore::Open(const std::string& attempt_id) {
  // The live file is removed only after its archive is recorded, so looking in this order misses neither.
  absl::StatusOr<Fd> live = OpenFile(LivePath(attempt_id), O_RDONLY);
  if (live.ok()) return LogReader::OfPlainFile(*std::move(live));
  if (!absl::IsNotFound(live.status())) return live.status();
  ASSIGN_OR_RETURN(const std::string sha256, ReadLogDigest(database_, attempt_id));
  if (sha256.empty()) return LogReader::OfText("");
  if (sha256 == kRemovedLogDigest) return LogReader::OfText("wheelfarm: this log is no longer kept\n");
  ASSIGN_OR_RETURN(Fd archive, blobs_.OpenBlob(sha256));
  return LogReader::OfArchive(std::move(archive));
}

absl::Status LogStore::Read(const std::string& attempt_id, int64_t offset, ByteSink sink) {
  ASSIGN_OR_RETURN(LogReader reader, Open(attempt_id));
  RETURN_IF_ERROR(reader.SkipTo(offset, [&] { return sink(""); }));
  while (true) {
    ASSIGN_OR_RETURN(const std::string piece, reader.Next());
    if (piece.empty()) return absl::OkStatus();
    RETURN_IF_ERROR(sink(piece));
  }
}

absl::Status LogStore::Archive(const std::string& attempt_id) {
  // This waits for an append that began before the attempt ended. Later appends are refused.
  { const MutexLock lock(AppendMutex(attempt_id)); }
  ASSIGN_OR_RETURN(const Fd live, OpenFile(LivePath(attempt_id), O_RDONLY | O_CREAT));
  ASSIGN_OR_RETURN(BlobStore::Writer writer, blobs_.StartWriting(std::numeric_limits<int64_t>::max()));
  RETURN_IF_ERROR(CompressLog(live, [&](absl::string_view piece) { return writer.Write(piece); }));
  ASSIGN_OR_RETURN(const v1::Blob blob, writer.Commit());
  RETURN_IF_ERROR(database_.Write([&](Sqlite& sqlite) { return SaveLogDigest(sqlite, attempt_id, blob.sha256()); }));
  return RemoveTree(LivePath(attempt_id));
}

absl::Status LogStore::ArchiveEnded(const CancellationToken& stop) {
  ASSIGN_OR_RETURN(const std::vector<std::string> ids, database_.Read(EndedAttemptsWithLiveLogs));
  absl::Status status;
  for (auto id = ids.begin(); id != ids.end() && !stop.cancelled(); ++id) status.Update(Archive(*id));
  return status;
}

absl::Status LogStore::RemoveArchived() {
  for (const fs::path& path : ListOrEmpty(directory_)) {
    ASSIGN_OR_RETURN(const std::string sha256, ReadLogDigest(database_, path.stem()));
    if (!sha256.empty()) RETURN_IF_ERROR(RemoveTree(path));
  }
  return absl::OkStatus();
}

}  // namespace wheelfarm
