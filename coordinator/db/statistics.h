#pragma once

#include <absl/status/statusor.h>

#include "coordinator/db/database.h"
#include "coordinator/db/listing.h"

namespace wheelfarm {

// Returns whether any job was ever given to a worker.
absl::StatusOr<bool> HasAnyAttempt(Database& database);

// Returns when the oldest waiting job was created, or the infinite future if none waits.
absl::StatusOr<absl::Time> OldestWaitingJobTime(Database& database);

// From now on, the transaction that ends a job also adds the job to the webhook's outbox. Call it before any can end.
absl::Status EnableWebhookOutbox(Database& database);
// Returns the id of the first job in the outbox, or 0 if it is empty.
absl::StatusOr<int64_t> PeekWebhookOutbox(Database& database);
absl::Status PopWebhookOutbox(Database& database);

// Returns a number that grows whenever a wheel is added.
absl::StatusOr<int64_t> NewestWheelNumber(Database& database);

// Narrows a filter to one package, unless `package` is empty.
SqlFilter OnlyOfPackage(SqlFilter filter, const std::string& package);

}  // namespace wheelfarm
