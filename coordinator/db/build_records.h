// What builds took, and what the cache and sharing saved.
#pragma once

#include <vector>

#include "coordinator/db/database.h"
#include "wheelfarm/v1/farm.pb.h"
#include "wheelfarm/v1/http.pb.h"

namespace wheelfarm {

// Part of the transaction that ends a job with a wheel. A job that compiled nothing is left out.
absl::Status RecordBuild(Sqlite& sqlite, const v1::Job& job);

// Counts a user once for each job of another's that answered them. An error loses only that count.
void RecordReuse(Database& database, const std::string& user, const std::vector<v1::SubmitResponse>& answers,
                 absl::Time now);

absl::StatusOr<v1::History> ReadHistory(Database& database, absl::Time now);

}  // namespace wheelfarm
