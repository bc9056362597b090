// A thin wrapper of SQLite. Values are always bound, never pasted into SQL.
#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>
#include <google/protobuf/message_lite.h>

#include <map>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "common/base/files.h"

struct sqlite3;
struct sqlite3_stmt;

namespace wheelfarm {

// A value to bind to a statement's parameter. A message is stored as a BLOB.
using SqlValue = std::variant<std::nullptr_t, int64_t, std::string, const google::protobuf::MessageLite*>;
using SqlValues = std::vector<SqlValue>;

// One row of a result. Each call reads the next column, and NULL reads as 0 or as empty.
class SqlRow {
 public:
  explicit SqlRow(sqlite3_stmt* statement) : statement_(statement) {}

  int64_t Integer();
  std::string Text();
  // A message that cannot be parsed makes the query fail with DATA_LOSS.
  void Message(google::protobuf::MessageLite* message);

 private:
  friend class Sqlite;

  sqlite3_stmt* statement_;
  int column_ = 0;
  bool is_corrupt_ = false;
};

// One connection, with a cache of prepared statements. It is not thread-safe. Any call may fail with
// RESOURCE_EXHAUSTED if the disk is full, or with DATA_LOSS if the database is corrupt.
class Sqlite {
 public:
  // Creates the file if it is missing.
  static absl::StatusOr<Sqlite> Open(const fs::path& path);

  // Runs several statements that have no parameters.
  absl::Status RunScript(const std::string& sql);
  // Runs one statement and ignores its rows.
  absl::Status Run(const std::string& sql, const SqlValues& values);
  // Calls `visit` for each row. `visit` must not run the same statement again.
  absl::Status Query(const std::string& sql, const SqlValues& values, absl::FunctionRef<void(SqlRow&)> visit);
  // These return the first column of the last row, which is 0 or empty if there are no rows.
  absl::StatusOr<int64_t> QueryInteger(const std::string& sql, const SqlValues& values = {});
  absl::StatusOr<std::string> QueryText(const std::string& sql, const SqlValues& values = {});
  // Returns the first column of every row.
  absl::StatusOr<std::vector<std::string>> QueryTexts(const std::string& sql, const SqlValues& values = {});

  // Commits if `body` returns OK, and otherwise rolls back. Transactions do not nest.
  absl::Status InTransaction(absl::FunctionRef<absl::Status()> body);

  // Stops the closing of the last connection from moving the write-ahead log into the database's file.
  void DisableCheckpointOnClose();

  // Empties the cache of statements if it has grown large. No statement may be running.
  void TrimStatementCache();

 private:
  explicit Sqlite(sqlite3* connection);
  absl::Status LastError() const;

  std::unique_ptr<sqlite3, int (*)(sqlite3*)> connection_;
  std::map<std::string, std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)>> statements_;
};

}  // namespace wheelfarm
