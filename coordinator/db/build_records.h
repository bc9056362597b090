// Build statistics: how long builds took, and how much time the cache and shared jobs saved.
#pragma once

#include <vector>

#include "coordinator/db/database.h"
#include "wheelfarm/v1/farm.pb.h"
#include "wheelfarm/v1/http.pb.h"

namespace wheelfarm {

// Call this in the transaction that ends a job with a wheel. A job that reported no Bazel actions is not recorded.
absl::Status RecordBuild(Sqlite& sqlite, const v1::Job& job);

// Records that `user` was answered with jobs that other users started, once for each job. Errors are ignored, since
// they lose only a statistic.
void RecordReuse(Database& database, const std::string& user, const std::vector<v1::SubmitResponse>& responses,
                 absl::Time now);

// Returns the totals for all time and for each of the last 30 days.
absl::StatusOr<v1::History> ReadHistory(Database& database, absl::Time now);

}  // namespace wheelfarm
