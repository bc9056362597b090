#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include <memory>
#include <mutex>
#include <vector>

#include "common/base/clock.h"
#include "coordinator/db/sqlite.h"

namespace wheelfarm {

// The farm's index, at the newest schema. Thread-safe. Each read has a connection to itself, so it waits neither for a
// commit nor for another read.
class Database {
 public:
  static absl::StatusOr<std::unique_ptr<Database>> Open(const fs::path& path);

  // One transaction. After OK it survives a power cut.
  absl::Status Write(absl::FunctionRef<absl::Status(Sqlite&)> body);

  absl::Status Query(const std::string& sql, const SqlValues& values, absl::FunctionRef<void(SqlRow&)> visit);

  // A connection of the caller's own, for long reads.
  absl::StatusOr<Sqlite> OpenReader() const;

 private:
  Database(fs::path path, Sqlite writer) : path_(std::move(path)), writer_(std::move(writer)) {}

  const fs::path path_;
  std::mutex writer_mutex_;
  Sqlite writer_;
  std::mutex readers_mutex_;
  std::vector<Sqlite> idle_readers_;
};

// NULL for an unset time.
inline SqlValue SqlTime(const google::protobuf::Timestamp& stamp) {
  const int64_t micros = absl::ToUnixMicros(FromTimestamp(stamp));
  return micros == 0 ? SqlValue(nullptr) : SqlValue(micros);
}

inline google::protobuf::Timestamp TimeFromSql(int64_t micros) { return ToTimestamp(absl::FromUnixMicros(micros)); }

}  // namespace wheelfarm
