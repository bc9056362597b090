#include "coordinator/db/batch_records.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>

#include "common/base/status.h"
#include "coordinator/db/listing.h"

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
  RETURN_IF_ERROR(database.Query("SELECT user, create_us FROM batches WHERE id = ?", {id}, [&](SqlRow& row) {
    batch.set_user(row.Text());
    *batch.mutable_create_time() = TimeFromSql(row.Integer());
  }));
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
  return absl::NotFoundError(absl::StrCat("there is no batch-", id, "; 'wheelfarm batches' lists them"));
}

absl::StatusOr<v1::ListBatchesResponse> ListBatches(Database& database, const v1::ListBatchesRequest& request) {
  ASSIGN_OR_RETURN(const PageRequest page, PageRequest::FromRequest(request.page_size(), request.page_token()));
  ASSIGN_OR_RETURN(const RowIdPage found, ListPage(database, "SELECT id FROM batches", "id",
                                                   RestrictToValue({}, "user", request.user()), page));
  v1::ListBatchesResponse response;
  for (const int64_t id : found.row_ids) {
    v1::Batch& batch = *response.add_batches();
    ASSIGN_OR_RETURN(batch, ReadBatch(database, id));
    for (v1::Batch::Cell& cell : *batch.mutable_cells()) {
      cell.clear_title();
      cell.clear_reasons();
    }
  }
  response.set_next_page_token(found.next_token);
  return response;
}

absl::Status ReplaceJobOfCells(Sqlite& sqlite, int64_t batch_id, int64_t old_job_id, int64_t new_job_id) {
  return sqlite.Run("UPDATE cells SET job_id = ? WHERE batch_id = ? AND job_id = ?",
                    {new_job_id, batch_id, old_job_id});
}

}  // namespace wheelfarm
