#include "coordinator/db/batch_records.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>

#include "common/base/status.h"

namespace wheelfarm {

absl::StatusOr<int64_t> InsertBatch(Sqlite& sqlite, const v1::Batch& batch, absl::Time now) {
  ASSIGN_OR_RETURN(const int64_t id,
                   sqlite.QueryInteger("INSERT INTO batches (user, create_us) VALUES (?, ?) RETURNING id",
                                       {batch.user(), SqlTime(ToTimestamp(now))}));
  for (int number = 0; number < batch.cells_size(); ++number) {
    const v1::Batch::Cell& cell = batch.cells(number);
    RETURN_IF_ERROR(sqlite.Run(
        "INSERT INTO cells (batch_id, number, title, verdict, reasons, job_id) VALUES (?, ?, ?, ?, ?, nullif(?, 0))",
        {id, number, cell.title(), cell.verdict(), cell.reasons(), cell.job_id()}));
  }
  return id;
}

absl::StatusOr<v1::Batch> ReadBatch(Database& database, int64_t id) {
  v1::Batch batch;
  batch.set_id(id);
  ASSIGN_OR_RETURN(*batch.mutable_user(), database.QueryText("SELECT user FROM batches WHERE id = ?", {id}));
  const auto read = [&](SqlRow& row) {
    v1::Batch::Cell& cell = *batch.add_cells();
    cell.set_title(row.Text());
    cell.set_verdict(row.Text());
    cell.set_reasons(row.Text());
    cell.set_job_id(row.Integer());
    if (v1::Job::State state{}; v1::Job::State_Parse(row.Text(), &state)) cell.set_state(state);
  };
  RETURN_IF_ERROR(
      database.Query("SELECT title, verdict, reasons, job_id, state FROM cells LEFT JOIN jobs ON jobs.id = job_id "
                     "WHERE batch_id = ? ORDER BY number",
                     {id}, read));
  // The batch has the first of these states that any of its jobs has.
  for (const v1::Job::State state :
       {v1::Job::RUNNING, v1::Job::WAITING, v1::Job::FAILED, v1::Job::CANCELLED, v1::Job::SUCCEEDED}) {
    batch.set_state(state);
    if (absl::c_any_of(batch.cells(), [&](const v1::Batch::Cell& cell) { return cell.state() == state; })) return batch;
  }
  return absl::NotFoundError(absl::StrCat("there is no batch-", id, "; 'submit -f' prints a batch's name"));
}

}  // namespace wheelfarm
