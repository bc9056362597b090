#include "coordinator/db/database.h"

#include "common/base/digest.h"
#include "coordinator/db/schema.h"

namespace wheelfarm {
namespace {

constexpr std::size_t kMaxIdleReaders = 16;

// Fails only for corruption. Any other error is left for the migration to report.
absl::Status QuickCheck(Sqlite& sqlite, const fs::path& path) {
  const absl::StatusOr<std::string> result = sqlite.QueryText("PRAGMA quick_check(1)");
  if (result.ok() && *result != "ok") return absl::DataLossError(path.string() + " is damaged");
  return absl::IsDataLoss(result.status()) ? result.status() : absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::unique_ptr<Database>> Database::Open(const fs::path& path, bool check_integrity) {
  const bool has_wal = PathExists(path.string() + "-wal");
  ASSIGN_OR_RETURN(Sqlite writer, Sqlite::Open(path));
  absl::Status status = check_integrity ? QuickCheck(writer, path) : absl::OkStatus();
  if (status.ok()) status = Migrate(writer, Migrations());
  if (!status.ok()) {
    if (has_wal) writer.DisableCheckpointOnClose();
    return status;
  }
  // The farm's id is in the file's header, where the command can read it without SQLite.
  ASSIGN_OR_RETURN(const int64_t id, writer.QueryInteger("PRAGMA application_id"));
  if (id == 0) RETURN_IF_ERROR(writer.RunScript("PRAGMA application_id = 0x4" + RandomHex(4).substr(1)));
  RETURN_IF_ERROR(writer.RunScript("PRAGMA journal_mode = WAL"));
  return std::unique_ptr<Database>(new Database(path, std::move(writer)));
}

absl::Status Database::Write(absl::FunctionRef<absl::Status(Sqlite&)> body) {
  const MutexLock lock(writer_mutex_);
  return writer_.InTransaction([&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(writer_mutex_) { return body(writer_); });
}

absl::Status Database::Query(const std::string& sql, const SqlValues& values, absl::FunctionRef<void(SqlRow&)> visit) {
  return Read([&](Sqlite& sqlite) { return sqlite.Query(sql, values, visit); });
}

absl::StatusOr<int64_t> Database::QueryInteger(const std::string& sql, const SqlValues& values) {
  return Read([&](Sqlite& sqlite) { return sqlite.QueryInteger(sql, values); });
}

absl::StatusOr<bool> Database::HasRow(const std::string& sql, const SqlValues& values) {
  ASSIGN_OR_RETURN(const int64_t found, QueryInteger(sql + " LIMIT 1", values));
  return found != 0;
}

absl::StatusOr<std::string> Database::QueryText(const std::string& sql, const SqlValues& values) {
  return Read([&](Sqlite& sqlite) { return sqlite.QueryText(sql, values); });
}

absl::StatusOr<std::vector<std::string>> Database::QueryTexts(const std::string& sql, const SqlValues& values) {
  return Read([&](Sqlite& sqlite) { return sqlite.QueryTexts(sql, values); });
}

absl::StatusOr<Sqlite> Database::OpenReader() const {
  ASSIGN_OR_RETURN(Sqlite reader, Sqlite::Open(path_));
  RETURN_IF_ERROR(reader.RunScript("PRAGMA query_only = ON"));
  return reader;
}

absl::Status Database::CopyTo(const fs::path& path) const {
  ASSIGN_OR_RETURN(Sqlite connection, Sqlite::Open(path_));  // A read-only connection would refuse VACUUM.
  return connection.Run("VACUUM INTO ?", {path.string()});
}

absl::StatusOr<Sqlite> Database::AcquireReader() {
  if (const MutexLock lock(readers_mutex_); !idle_readers_.empty()) {
    Sqlite reader = std::move(idle_readers_.back());
    idle_readers_.pop_back();
    return reader;
  }
  return OpenReader();
}

void Database::ReleaseReader(Sqlite reader) {
  reader.TrimStatementCache();
  const MutexLock lock(readers_mutex_);
  if (idle_readers_.size() < kMaxIdleReaders) idle_readers_.push_back(std::move(reader));
}

absl::StatusOr<std::string> ReadFarmId(Sqlite& sqlite) {
  return sqlite.QueryText("SELECT printf('%08x', application_id) FROM pragma_application_id");
}

std::vector<std::string> FindDatabaseCorruption(Sqlite& sqlite) {
  std::vector<std::string> problems;
  absl::Status status = sqlite.Query("PRAGMA integrity_check(10)", {}, [&](SqlRow& row) {
    if (std::string result = row.Text(); result != "ok") problems.push_back(std::move(result));
  });
  status.Update(sqlite.Query("SELECT DISTINCT \"table\" FROM pragma_foreign_key_check", {}, [&](SqlRow& row) {
    problems.push_back("a row of " + row.Text() + " refers to one that is gone");
  }));
  if (!status.ok()) problems.emplace_back(status.message());
  return problems;
}

}  // namespace wheelfarm
