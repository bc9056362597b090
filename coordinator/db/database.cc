#include "coordinator/db/database.h"

#include "common/base/digest.h"
#include "common/base/status.h"
#include "coordinator/db/schema.h"

namespace wheelfarm {

absl::StatusOr<std::unique_ptr<Database>> Database::Open(const fs::path& path) {
  const bool has_log = PathExists(path.string() + "-wal");
  ASSIGN_OR_RETURN(Sqlite writer, Sqlite::Open(path));
  if (const absl::Status migrated = Migrate(writer, Migrations()); !migrated.ok()) {
    if (has_log) writer.LeaveFilesAsTheyAre();
    return migrated;
  }
  // A random number in the file's header tells one farm from another, and the command can read it without SQLite.
  ASSIGN_OR_RETURN(const int64_t id, writer.QueryInteger("PRAGMA application_id"));
  if (id == 0) RETURN_IF_ERROR(writer.RunScript("PRAGMA application_id = 0x4" + RandomHex(4).substr(1)));
  RETURN_IF_ERROR(writer.RunScript("PRAGMA journal_mode = WAL"));
  return std::unique_ptr<Database>(new Database(path, std::move(writer)));
}

absl::StatusOr<Sqlite> Database::OpenReader() const {
  ASSIGN_OR_RETURN(Sqlite reader, Sqlite::Open(path_));
  RETURN_IF_ERROR(reader.RunScript("PRAGMA query_only = ON"));
  return reader;
}

absl::Status Database::Write(absl::FunctionRef<absl::Status(Sqlite&)> body) {
  const std::lock_guard lock(writer_mutex_);
  return writer_.InTransaction([&] { return body(writer_); });
}

absl::Status Database::Query(const std::string& sql, const SqlValues& values, absl::FunctionRef<void(SqlRow&)> visit) {
  constexpr std::size_t kMaxIdleReaders = 16;
  std::unique_lock lock(readers_mutex_);
  absl::StatusOr<Sqlite> reader;
  if (!idle_readers_.empty()) {
    reader = std::move(idle_readers_.back());
    idle_readers_.pop_back();
  }
  lock.unlock();
  if (!reader.ok()) reader = OpenReader();
  RETURN_IF_ERROR(reader.status());
  absl::Status status = reader->Query(sql, values, visit);
  reader->ForgetStatementsIfMany();
  lock.lock();
  if (idle_readers_.size() < kMaxIdleReaders) idle_readers_.push_back(*std::move(reader));
  return status;
}

}  // namespace wheelfarm
