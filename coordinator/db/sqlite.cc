#include "coordinator/db/sqlite.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_cat.h>
#include <sqlite3.h>

#include "common/base/status.h"
#include "coordinator/db/disk_space.h"

namespace wheelfarm {
namespace {

int Bind(sqlite3_stmt* statement, int index, const SqlValue& value) {
  if (const auto* number = std::get_if<int64_t>(&value)) return sqlite3_bind_int64(statement, index, *number);
  if (const auto* text = std::get_if<std::string>(&value)) {
    return sqlite3_bind_text64(statement, index, text->data(), text->size(), SQLITE_STATIC, SQLITE_UTF8);
  }
  if (const auto* message = std::get_if<const google::protobuf::MessageLite*>(&value)) {
    const std::string bytes = (*message)->SerializeAsString();
    // NOLINTNEXTLINE(performance-no-int-to-ptr): SQLite's own constant.
    return sqlite3_bind_blob64(statement, index, bytes.data(), bytes.size(), SQLITE_TRANSIENT);
  }
  return sqlite3_bind_null(statement, index);
}

}  // namespace

int64_t SqlRow::Integer() { return sqlite3_column_int64(statement_, column_++); }

std::string SqlRow::Text() {
  const auto* bytes = static_cast<const char*>(sqlite3_column_blob(statement_, column_));
  const int size = sqlite3_column_bytes(statement_, column_++);
  return bytes == nullptr ? "" : std::string(bytes, size);
}

void SqlRow::Message(google::protobuf::MessageLite* message) {
  if (!message->ParseFromString(Text())) is_corrupt_ = true;
}

Sqlite::Sqlite(sqlite3* connection) : connection_(connection, sqlite3_close_v2) {}

absl::StatusOr<Sqlite> Sqlite::Open(const fs::path& path) {
  sqlite3* connection = nullptr;
  // The write-ahead log's index is normally a shared mapping of a file, which a network file system does not keep
  // coherent. The other choice has the index in this process's memory, and locks every other process out.
  const char* file_system = IsOnNetworkFileSystem(fs::path(path).replace_filename(".")) ? "unix-excl" : nullptr;
  const int code = sqlite3_open_v2(path.c_str(), &connection, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE, file_system);
  Sqlite sqlite(connection);
  if (code != SQLITE_OK) return sqlite.LastError();
  RETURN_IF_ERROR(sqlite.RunScript("PRAGMA busy_timeout = 10000; PRAGMA foreign_keys = ON; PRAGMA synchronous = FULL"));
  return sqlite;
}

absl::Status Sqlite::LastError() const {
  const std::string message = absl::StrCat("the farm's database: ", sqlite3_errmsg(connection_.get()));
  const int code = sqlite3_errcode(connection_.get());
  if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB) return absl::DataLossError(message);
  const int cause = code == SQLITE_IOERR || code == SQLITE_CANTOPEN ? sqlite3_system_errno(connection_.get()) : 0;
  if (code != SQLITE_FULL && cause != ENOSPC && cause != EDQUOT) return absl::InternalError(message);
  return DiskFullError();
}

void Sqlite::DisableCheckpointOnClose() {
  sqlite3_db_config(connection_.get(), SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, nullptr);
}

void Sqlite::TrimStatementCache() {
  constexpr std::size_t kMaxStatements = 200;
  if (statements_.size() > kMaxStatements) statements_.clear();
}

absl::Status Sqlite::RunScript(const std::string& sql) {
  return sqlite3_exec(connection_.get(), sql.c_str(), nullptr, nullptr, nullptr) == SQLITE_OK ? absl::OkStatus()
                                                                                              : LastError();
}

absl::Status Sqlite::Run(const std::string& sql, const SqlValues& values) {
  return Query(sql, values, [](SqlRow&) {});
}

absl::Status Sqlite::Query(const std::string& sql, const SqlValues& values, absl::FunctionRef<void(SqlRow&)> visit) {
  auto& prepared = statements_.try_emplace(sql, nullptr, sqlite3_finalize).first->second;
  sqlite3_stmt* statement = prepared.get();
  if (statement == nullptr) {
    if (sqlite3_prepare_v2(connection_.get(), sql.c_str(), -1, &statement, nullptr) != SQLITE_OK) return LastError();
    prepared.reset(statement);
  }
  const absl::Cleanup reset = [statement] {
    sqlite3_reset(statement);
    sqlite3_clear_bindings(statement);
  };
  int index = 0;
  for (const SqlValue& value : values) {
    if (Bind(statement, ++index, value) != SQLITE_OK) return LastError();
  }
  int code = SQLITE_ROW;
  while ((code = sqlite3_step(statement)) == SQLITE_ROW) {
    SqlRow row(statement);
    visit(row);
    if (row.is_corrupt_)
      return absl::DataLossError("the farm's database holds a damaged record; restore it from a backup");
  }
  return code == SQLITE_DONE ? absl::OkStatus() : LastError();
}

absl::StatusOr<int64_t> Sqlite::QueryInteger(const std::string& sql, const SqlValues& values) {
  int64_t number = 0;
  RETURN_IF_ERROR(Query(sql, values, [&](SqlRow& row) { number = row.Integer(); }));
  return number;
}

absl::StatusOr<std::string> Sqlite::QueryText(const std::string& sql, const SqlValues& values) {
  std::string text;
  RETURN_IF_ERROR(Query(sql, values, [&](SqlRow& row) { text = row.Text(); }));
  return text;
}

absl::StatusOr<std::vector<std::string>> Sqlite::QueryTexts(const std::string& sql, const SqlValues& values) {
  std::vector<std::string> texts;
  RETURN_IF_ERROR(Query(sql, values, [&](SqlRow& row) { texts.push_back(row.Text()); }));
  return texts;
}

absl::Status Sqlite::InTransaction(absl::FunctionRef<absl::Status()> body) {
  RETURN_IF_ERROR(RunScript("BEGIN IMMEDIATE"));
  const absl::Cleanup roll_back = [this] {  // A failed COMMIT can leave the transaction open too.
    if (sqlite3_get_autocommit(connection_.get()) == 0) RunScript("ROLLBACK").IgnoreError();
  };
  RETURN_IF_ERROR(body());
  return RunScript("COMMIT");
}

}  // namespace wheelfarm
