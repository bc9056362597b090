// One SQLite connection. Values are always bound, never pasted into SQL.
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

// A message is stored as a BLOB.
using SqlValue = std::variant<std::nullptr_t, int64_t, std::string, const google::protobuf::MessageLite*>;
using SqlValues = std::vector<SqlValue>;

// Gives the columns of one result row in order. NULL reads as 0 or empty.
class SqlRow {
 public:
  explicit SqlRow(sqlite3_stmt* statement) : statement_(statement) {}

  int64_t Integer();
  std::string Text();
  void Message(google::protobuf::MessageLite* message);
  // False if a message could not be parsed.
  bool intact() const { return intact_; }

 private:
  sqlite3_stmt* statement_;
  int column_ = 0;
  bool intact_ = true;
};

// Not thread-safe. RESOURCE_EXHAUSTED from any call means that the disk is full.
class Sqlite {
 public:
  static absl::StatusOr<Sqlite> Open(const fs::path& path);

  // Several statements, without values.
  absl::Status RunScript(const std::string& sql);
  absl::Status Run(const std::string& sql, const SqlValues& values);
  // `visit` must not run the same statement again.
  absl::Status Query(const std::string& sql, const SqlValues& values, absl::FunctionRef<void(SqlRow&)> visit);
  // The first column of the last row, or 0.
  absl::StatusOr<int64_t> QueryInteger(const std::string& sql, const SqlValues& values = {});

  // Commits if `body` returns OK, otherwise rolls back. Does not nest.
  absl::Status InTransaction(absl::FunctionRef<absl::Status()> body);

  // Closing the last connection would otherwise move the write-ahead log into the database's file.
  void LeaveFilesAsTheyAre();

  // Bounds the memory of a connection that has run many different statements. None may be running.
  void ForgetStatementsIfMany();

 private:
  explicit Sqlite(sqlite3* connection);
  absl::Status Error() const;

  std::unique_ptr<sqlite3, int (*)(sqlite3*)> connection_;
  std::map<std::string, std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)>> statements_;
};

}  // namespace wheelfarm
