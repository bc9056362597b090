#include "coordinator/db/worker_records.h"

#include <set>

#include "common/base/status.h"
#include "common/diagnosis/diagnoser.h"
#include "common/spec/identity.h"

namespace wheelfarm {

absl::StatusOr<Holds> ReadHolds(Database& database) {
  Holds holds;
  RETURN_IF_ERROR(database.Query("SELECT worker_name, hold FROM holds WHERE hold != x''", {},
                                 [&](SqlRow& row) { row.Message(&holds[row.Text()]); }));
  return holds;
}

absl::Status SaveHold(Sqlite& sqlite, const std::string& worker_name, const v1::Hold& hold, absl::Time now) {
  return sqlite.Run("REPLACE INTO holds (worker_name, hold, change_us) VALUES (?, ?, ?)",
                    {worker_name, &hold, absl::ToUnixMicros(now)});
}

absl::StatusOr<std::vector<WorkerRecord>> ReadWorkers(Database& database) {
  std::vector<WorkerRecord> workers;
  RETURN_IF_ERROR(database.Query("SELECT id, token_name, has_left, worker FROM workers", {}, [&](SqlRow& row) {
    workers.push_back({row.Text(), row.Text(), row.Integer() != 0});
    row.Message(&workers.back().worker.emplace());
  }));
  return workers;
}

absl::Status SaveWorker(Sqlite& sqlite, const WorkerRecord& record) {
  if (!record.worker) return sqlite.Run("DELETE FROM workers WHERE id = ?", {record.id});
  return sqlite.Run("REPLACE INTO workers (id, token_name, has_left, worker) VALUES (?, ?, ?, ?)",
                    {record.id, record.token_name, static_cast<int64_t>(record.has_left), &*record.worker});
}

absl::StatusOr<std::vector<std::string>> WorkersThatFailed(Database& database, const v1::Job& job) {
  return database.QueryTexts(
      "SELECT DISTINCT worker_name FROM jobs CROSS JOIN attempts ON job_id = jobs.id WHERE spec_id = ? AND "
      "preflight = ? AND gpu_check_of = ? AND attempts.state IN ('FAILED', 'WORKER_FAULT')",
      {job.spec_id(), static_cast<int64_t>(job.preflight()), job.gpu_check_of()});
}

absl::StatusOr<std::vector<AttributedFailure>> FailuresAttributedTo(Database& database,
                                                                    const std::string& worker_name) {
  std::vector<AttributedFailure> failures;
  std::set<std::string> seen_spec_ids;
  const auto read = [&](SqlRow& row) {
    AttributedFailure attributed{row.Integer(), row.Text()};
    v1::Diagnosis diagnosis;
    row.Message(&diagnosis);
    v1::Spec spec;
    row.Message(&spec);
    // Anyone may read why a worker is quarantined, and a failure's text may quote a user's private code.
    if (HasUploadedCode(spec)) attributed.failure = diagnosis.cause();
    if (diagnosis.retry() != kRetryFewerJobs && seen_spec_ids.insert(row.Text()).second)
      failures.push_back(std::move(attributed));
  };
  RETURN_IF_ERROR(database.Query(R"sql(
      SELECT bad.job_id, bad.failure, bad.diagnosis, (SELECT spec FROM specs WHERE id = jobs.spec_id), jobs.spec_id
      FROM attempts AS bad CROSS JOIN jobs ON jobs.id = bad.job_id
      WHERE bad.worker_name = ?1 AND bad.state IN ('FAILED', 'WORKER_FAULT')
        AND bad.end_us > ifnull((SELECT change_us FROM holds WHERE worker_name = ?1), 0)
        AND bad.end_us > ifnull((SELECT end_us FROM attempts WHERE worker_name = ?1 AND state = 'SUCCEEDED'
                                 ORDER BY end_us DESC LIMIT 1), 0)
        AND EXISTS (SELECT 1 FROM jobs AS same CROSS JOIN attempts AS good ON good.job_id = same.id
                    WHERE same.spec_id = jobs.spec_id AND same.preflight = jobs.preflight
                      AND same.gpu_check_of = jobs.gpu_check_of AND good.state = 'SUCCEEDED'
                      AND good.end_us >= bad.end_us AND good.worker_name != ?1)
      ORDER BY bad.end_us DESC)sql",
                                 {worker_name}, read));
  return failures;
}

}  // namespace wheelfarm
