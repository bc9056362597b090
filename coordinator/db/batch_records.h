// Batches in the database. A batch is a matrix of requests that were submitted together.
#pragma once

#include "coordinator/db/database.h"
#include "wheelfarm/v1/farm.pb.h"

namespace wheelfarm {

// Returns the new batch's id.
absl::StatusOr<int64_t> InsertBatch(Sqlite& sqlite, const v1::Batch& batch, absl::Time now);

// Returns the batch with the current state of each cell's job. Fails with NOT_FOUND if no batch has that id.
absl::StatusOr<v1::Batch> ReadBatch(Database& database, int64_t id);

// Implements ListBatches of farm.proto.
absl::StatusOr<v1::ListBatchesResponse> ListBatches(Database& database, const v1::ListBatchesRequest& request);

// Gives the batch's cells that have one job another.
absl::Status ReplaceJobOfCells(Sqlite& sqlite, int64_t batch_id, int64_t old_job_id, int64_t new_job_id);

}  // namespace wheelfarm
