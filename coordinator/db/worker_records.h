// What the database knows of workers: what they have, their holds, and how their attempts went.
#pragma once

#include <absl/status/statusor.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "coordinator/db/database.h"
#include "wheelfarm/v1/job.pb.h"
#include "wheelfarm/v1/machine.pb.h"

namespace wheelfarm {

// By the worker's name.
using Holds = std::map<std::string, v1::Hold>;

absl::StatusOr<Holds> ReadHolds(Database& database);

// Part of a transaction. An empty one lifts the worker's hold.
absl::Status SaveHold(Sqlite& sqlite, const std::string& worker_name, const v1::Hold& hold, absl::Time now);

struct SavedWorker {
  std::string id;
  std::string token_name;
  bool has_left = false;
  // Absent if it is to be forgotten.
  std::optional<v1::Worker> worker;
};

absl::StatusOr<std::vector<SavedWorker>> ReadWorkers(Database& database);

// Part of a transaction.
absl::Status SaveWorker(Sqlite& sqlite, const SavedWorker& saved);

// Those that failed this job, or an earlier one for the same work.
absl::StatusOr<std::vector<std::string>> WorkersThatFailed(Database& database, const v1::Job& job);

// Work that a worker failed and another then did.
struct AttributedFailure {
  int64_t job_id = 0;
  std::string failure;
};

// Since the worker last succeeded or had a hold lifted; one for each spec, the newest first. Running out of memory
// does not count, since the next try is a smaller one.
absl::StatusOr<std::vector<AttributedFailure>> FailuresAttributedTo(Database& database, const std::string& worker_name);

}  // namespace wheelfarm
