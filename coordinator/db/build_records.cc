#include "coordinator/db/build_records.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <array>

#include "common/base/status.h"

namespace wheelfarm {
namespace {

constexpr int kHistoryDays = 30;
constexpr int64_t kSecondsPerDay = 86400;

}  // namespace

absl::Status RecordBuild(Sqlite& sqlite, const v1::Job& job) {
  absl::Duration time;
  int64_t cached = 0;
  int64_t run = 0;
  for (const v1::Attempt& attempt : job.attempts()) {
    time += FromTimestamp(attempt.end_time()) - FromTimestamp(attempt.start_time());
    if (attempt.progress().actions_cached() <= 0 && attempt.progress().actions_run() <= 0) continue;
    cached = std::clamp<int64_t>(attempt.progress().actions_cached(), 0, INT32_MAX);  // No sum can then overflow.
    run = std::clamp<int64_t>(attempt.progress().actions_run(), 0, INT32_MAX);
  }
  if (cached + run == 0) return absl::OkStatus();
  const std::string lineage = absl::StrCat(job.spec().package(), " ", job.spec().version(), " ", job.spec().cuda());
  const int64_t build_ms = std::max<int64_t>(0, absl::ToInt64Milliseconds(time));
  int64_t cold_ms = 0;
  // A build counts as cold unless over a tenth of its actions were cached.
  if (cached * 10 > cached + run) {
    ASSIGN_OR_RETURN(
        cold_ms,
        sqlite.QueryInteger("SELECT cold_ms FROM builds WHERE lineage = ? ORDER BY end_us DESC LIMIT 1", {lineage}));
  }
  return sqlite.Run(
      "INSERT INTO builds (job_id, end_us, lineage, build_ms, cold_ms, actions_cached, actions_run) "
      "VALUES (?, ?, ?, ?, ?, ?, ?)",
      {job.id(), SqlTime(job.end_time()), lineage, build_ms, cold_ms > 0 ? cold_ms : build_ms, cached, run});
}

void RecordReuse(Database& database, const std::string& user, const std::vector<v1::SubmitResponse>& responses,
                 absl::Time now) {
  std::vector<int64_t> job_ids;
  for (const v1::SubmitResponse& response : responses) {
    if (!response.job().askers().empty() && response.job().askers(0).user() != user)
      job_ids.push_back(response.job().id());
  }
  if (job_ids.empty()) return;
  const auto insert = [&](Sqlite& sqlite) {
    for (const int64_t id : job_ids) {
      RETURN_IF_ERROR(sqlite.Run("INSERT OR IGNORE INTO reuses (job_id, user, time_us) VALUES (?, ?, ?)",
                                 {id, user, absl::ToUnixMicros(now)}));
    }
    return absl::OkStatus();
  };
  database.Write(insert).IgnoreError();
}

absl::StatusOr<v1::History> ReadHistory(Database& database, absl::Time now) {
  v1::History history;
  const int64_t first_day = absl::ToUnixSeconds(now) / kSecondsPerDay - (kHistoryDays - 1);
  for (int64_t day = first_day; day < first_day + kHistoryDays; ++day) {
    history.add_days()->mutable_start_time()->set_seconds(day * kSecondsPerDay);
    history.mutable_days()->rbegin()->mutable_totals();
  }
  const auto add = [&](SqlRow& row) {
    const int64_t index = row.Integer() - first_day;
    const std::array sums = {row.Integer(), row.Integer(), row.Integer(), row.Integer(), row.Integer(), row.Integer()};
    const bool is_shown = index >= 0 && index < kHistoryDays;
    for (v1::History::Totals* totals :
         {history.mutable_all_time(),
          is_shown ? history.mutable_days(static_cast<int>(index))->mutable_totals() : nullptr}) {
      if (totals == nullptr) continue;
      totals->set_builds(totals->builds() + sums[0]);
      totals->set_build_seconds(totals->build_seconds() + sums[1]);
      totals->set_actions_cached(totals->actions_cached() + sums[2]);
      totals->set_actions_run(totals->actions_run() + sums[3]);
      totals->set_seconds_saved_by_cache(totals->seconds_saved_by_cache() + sums[4]);
      totals->set_seconds_saved_by_sharing(totals->seconds_saved_by_sharing() + sums[5]);
    }
  };
  history.mutable_all_time();
  RETURN_IF_ERROR(database.Query(
      "SELECT end_us / 86400000000, count(*), sum(build_ms) / 1000, sum(actions_cached), sum(actions_run), "
      "sum(max(0, cold_ms - build_ms)) / 1000, 0 FROM builds GROUP BY 1 UNION ALL "
      "SELECT max(time_us, end_us) / 86400000000, 0, 0, 0, 0, 0, sum(cold_ms) / 1000 "
      "FROM reuses JOIN builds USING (job_id) GROUP BY 1",
      {}, add));
  return history;
}

}  // namespace wheelfarm
