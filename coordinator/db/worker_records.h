// Workers in the database: their descriptions, their holds, and their failed attempts.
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

// The holds that stop workers from taking jobs, by worker name.
using Holds = std::map<std::string, v1::Hold>;

absl::StatusOr<Holds> ReadHolds(Database& database);

// An empty `hold` lifts the worker's hold. Either way, failures before `now` no longer count against the worker.
absl::Status SaveHold(Sqlite& sqlite, const std::string& worker_name, const v1::Hold& hold, absl::Time now);

// What the coordinator remembers of a worker across a restart.
struct WorkerRecord {
  std::string id;
  std::string token_name;
  bool has_left = false;
  std::optional<v1::Worker> worker;
};

absl::StatusOr<std::vector<WorkerRecord>> ReadWorkers(Database& database);

// Stores the record, or deletes its row if it has no `worker`.
absl::Status SaveWorker(Sqlite& sqlite, const WorkerRecord& record);

// Returns the names of the workers that failed this job, or an earlier job for the same work.
absl::StatusOr<std::vector<std::string>> WorkersThatFailed(Database& database, const v1::Job& job);

// A failure that counts against a worker, because another worker later succeeded at the same work.
struct AttributedFailure {
  int64_t job_id = 0;
  std::string failure;
};

// Returns one failure for each spec, the newest first, since the worker last succeeded or its hold last changed.
// Running out of memory does not count, since the retry runs fewer compiles at once.
absl::StatusOr<std::vector<AttributedFailure>> FailuresAttributedTo(Database& database, const std::string& worker_name);

}  // namespace wheelfarm
