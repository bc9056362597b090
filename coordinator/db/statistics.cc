#include "coordinator/db/statistics.h"

#include "common/base/status.h"

namespace wheelfarm {

absl::StatusOr<bool> HasAnyAttempt(Database& database) {
  bool has_any = false;
  RETURN_IF_ERROR(database.Query("SELECT 1 FROM attempts LIMIT 1", {}, [&](SqlRow&) { has_any = true; }));
  return has_any;
}

absl::StatusOr<absl::Time> OldestWaitingJobTime(Database& database) {
  absl::Time time = absl::InfiniteFuture();
  RETURN_IF_ERROR(database.Query("SELECT create_us FROM jobs WHERE state = 'WAITING' ORDER BY id LIMIT 1", {},
                                 [&](SqlRow& row) { time = absl::FromUnixMicros(row.Integer()); }));
  return time;
}

absl::Status EnableWebhookOutbox(Database& database) {
  // A temporary trigger belongs to the one connection that writes, so a farm without a webhook has none.
  return database.Write([](Sqlite& sqlite) {
    return sqlite.RunScript(
        "CREATE TEMP TRIGGER announce AFTER UPDATE OF end_us ON main.jobs "
        "WHEN old.end_us IS NULL AND new.end_us IS NOT NULL "
        "BEGIN INSERT INTO unannounced (job_id) VALUES (new.id); END");
  });
}

absl::StatusOr<int64_t> PeekWebhookOutbox(Database& database) {
  int64_t id = 0;
  RETURN_IF_ERROR(database.Query("SELECT job_id FROM unannounced ORDER BY number LIMIT 1", {},
                                 [&](SqlRow& row) { id = row.Integer(); }));
  return id;
}

absl::Status PopWebhookOutbox(Database& database) {
  return database.Write([](Sqlite& sqlite) {
    return sqlite.Run("DELETE FROM unannounced WHERE number = (SELECT min(number) FROM unannounced)", {});
  });
}

absl::StatusOr<int64_t> NewestWheelNumber(Database& database) {
  int64_t number = 0;
  RETURN_IF_ERROR(database.Query("SELECT max(number) FROM wheels", {}, [&](SqlRow& row) { number = row.Integer(); }));
  return number;
}

SqlFilter OnlyOfPackage(SqlFilter filter, const std::string& package) {
  if (package.empty()) return filter;
  filter.terms += " AND specs.package = ?";
  filter.values.emplace_back(package);
  return filter;
}

}  // namespace wheelfarm
