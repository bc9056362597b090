#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include <memory>
#include <mutex>

#include "common/base/clock.h"
#include "coordinator/store/sqlite.h"

namespace wheelfarm {

// The farm's index, at the newest schema. Thread-safe. Reads have their own connection, so they never wait for a
// commit.
class Database {
 public:
  static absl::StatusOr<std::unique_ptr<Database>> Open(const fs::path& path);

  // One transaction. After OK it survives a power cut.
  absl::Status Write(absl::FunctionRef<absl::Status(Sqlite&)> body);

  absl::Status Query(const std::string& sql, const SqlValues& values, absl::FunctionRef<void(SqlRow&)> visit);

  // A connection of the caller's own, for long reads.
  absl::StatusOr<Sqlite> OpenReader() const { return OpenReader(path_); }

 private:
  static absl::StatusOr<Sqlite> OpenReader(const fs::path& path);
  Database(fs::path path, Sqlite writer, Sqlite reader)
      : path_(std::move(path)), writer_(std::move(writer)), reader_(std::move(reader)) {}

  const fs::path path_;
  std::mutex writer_mutex_;
  Sqlite writer_;
  std::mutex reader_mutex_;
  Sqlite reader_;
};

// NULL for an unset time.
inline SqlValue SqlTime(const google::protobuf::Timestamp& stamp) {
  const int64_t micros = absl::ToUnixMicros(FromTimestamp(stamp));
  return micros == 0 ? SqlValue(nullptr) : SqlValue(micros);
}

inline google::protobuf::Timestamp TimeFromSql(int64_t micros) { return ToTimestamp(absl::FromUnixMicros(micros)); }

}  // namespace wheelfarm
