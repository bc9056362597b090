#include "coordinator/store/database.h"

#include "common/base/digest.h"
#include "common/base/status.h"
#include "coordinator/store/schema.h"

namespace wheelfarm {

absl::StatusOr<std::unique_ptr<Database>> Database::Open(const fs::path& path) {
  ASSIGN_OR_RETURN(Sqlite writer, Sqlite::Open(path));
  RETURN_IF_ERROR(Migrate(writer, Migrations()));
  // A random number in the file's header tells one farm from another, and the command can read it without SQLite.
  ASSIGN_OR_RETURN(const int64_t id, writer.QueryInteger("PRAGMA application_id"));
  if (id == 0) RETURN_IF_ERROR(writer.RunScript("PRAGMA application_id = 0x4" + RandomHex(4).substr(1)));
  RETURN_IF_ERROR(writer.RunScript("PRAGMA journal_mode = WAL"));
  ASSIGN_OR_RETURN(Sqlite reader, OpenReader(path));
  return std::unique_ptr<Database>(new Database(path, std::move(writer), std::move(reader)));
}

absl::StatusOr<Sqlite> Database::OpenReader(const fs::path& path) {
  ASSIGN_OR_RETURN(Sqlite reader, Sqlite::Open(path));
  RETURN_IF_ERROR(reader.RunScript("PRAGMA query_only = ON"));
  return reader;
}

absl::Status Database::Write(absl::FunctionRef<absl::Status(Sqlite&)> body) {
  const std::lock_guard lock(writer_mutex_);
  return writer_.InTransaction([&] { return body(writer_); });
}

absl::Status Database::Query(const std::string& sql, const SqlValues& values, absl::FunctionRef<void(SqlRow&)> visit) {
  const std::lock_guard lock(reader_mutex_);
  return reader_.Query(sql, values, visit);
}

}  // namespace wheelfarm
