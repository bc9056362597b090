#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include <memory>
#include <string>
#include <type_traits>
#include <vector>

#include "common/base/clock.h"
#include "common/base/mutex.h"
#include "common/base/status.h"
#include "coordinator/db/sqlite.h"

namespace wheelfarm {

// The farm's SQLite database: one connection that writes and a pool of connections that read, so a read waits neither
// for a commit nor for another read. It is thread-safe.
//
// All of the coordinator's SQL is in this folder. A function here that takes a `Sqlite&` runs on the caller's
// connection, and one that changes rows must be called inside Write. A function that takes a `Database&` finds its
// own connection.
class Database {
 public:
  // Creates or migrates the database. With `check_integrity`, it first scans the file and fails with DATA_LOSS if the
  // file is corrupt. A database that is refused is left unchanged.
  static absl::StatusOr<std::unique_ptr<Database>> Open(const fs::path& path, bool check_integrity = false);

  // Runs `body` as one transaction, which commits if `body` returns OK. A commit survives a power cut.
  absl::Status Write(absl::FunctionRef<absl::Status(Sqlite&)> body);

  // Lends `body` a read-only connection from the pool, and returns the Status or StatusOr that `body` returns.
  template <typename Body>
  std::invoke_result_t<Body, Sqlite&> Read(Body body) {
    ASSIGN_OR_RETURN(Sqlite reader, AcquireReader());
    auto result = body(reader);
    ReleaseReader(std::move(reader));
    return result;
  }

  // These run the Sqlite function of the same name inside Read.
  absl::Status Query(const std::string& sql, const SqlValues& values, absl::FunctionRef<void(SqlRow&)> visit);
  absl::StatusOr<int64_t> QueryInteger(const std::string& sql, const SqlValues& values = {});
  absl::StatusOr<std::string> QueryText(const std::string& sql, const SqlValues& values = {});
  absl::StatusOr<std::vector<std::string>> QueryTexts(const std::string& sql, const SqlValues& values = {});

  // Returns whether a query finds a row. It must start with "SELECT 1" and have no LIMIT.
  absl::StatusOr<bool> HasRow(const std::string& sql, const SqlValues& values = {});

  // Opens a read-only connection outside the pool, for long reads.
  absl::StatusOr<Sqlite> OpenReader() const;

  // Writes a consistent copy to a new file, without blocking writers. The copy has no write-ahead log.
  absl::Status CopyTo(const fs::path& path) const;

 private:
  Database(fs::path path, Sqlite writer) : path_(std::move(path)), writer_(std::move(writer)) {}

  absl::StatusOr<Sqlite> AcquireReader();
  void ReleaseReader(Sqlite reader);

  const fs::path path_;
  Mutex writer_mutex_;
  Sqlite writer_ ABSL_GUARDED_BY(writer_mutex_);
  Mutex readers_mutex_;
  std::vector<Sqlite> idle_readers_ ABSL_GUARDED_BY(readers_mutex_);
};

// Returns the random number that tells this farm's database from another farm's, as eight hex digits.
absl::StatusOr<std::string> ReadFarmId(Sqlite& sqlite);

// Runs SQLite's full checks of the file and of its foreign keys, and returns a description of each problem.
std::vector<std::string> FindDatabaseCorruption(Sqlite& sqlite);

// Converts a time to a column's value: microseconds since 1970, or NULL if the time is unset.
inline SqlValue SqlTime(const google::protobuf::Timestamp& stamp) {
  const int64_t micros = absl::ToUnixMicros(FromTimestamp(stamp));
  return micros == 0 ? SqlValue(nullptr) : SqlValue(micros);
}

inline google::protobuf::Timestamp TimeFromSql(int64_t micros) { return ToTimestamp(absl::FromUnixMicros(micros)); }

}  // namespace wheelfarm
