// Batches in the database.
#pragma once

#include "coordinator/db/database.h"
#include "wheelfarm/v1/job.pb.h"

namespace wheelfarm {

// Part of a transaction. Returns the new batch's id.
absl::StatusOr<int64_t> InsertBatch(Sqlite& sqlite, const v1::Batch& batch, absl::Time now);

// With its jobs' states as they are now. NOT_FOUND if there is none.
absl::StatusOr<v1::Batch> ReadBatch(Database& database, int64_t id);

}  // namespace wheelfarm
