// Jobs, attempts and leases in the database.
#pragma once

#include <absl/status/statusor.h>

#include <optional>
#include <string>
#include <vector>

#include "coordinator/db/database.h"
#include "coordinator/db/listing.h"
#include "wheelfarm/v1/job.pb.h"
#include "wheelfarm/v1/machine.pb.h"

namespace wheelfarm {

// A worker's hold on a job, for the job's last attempt.
struct Lease {
  std::string worker_id;
  std::string run_id;
  // Of the worker's token.
  std::string token_name;
  // Empty until the attempt opens the cache.
  std::string cache_token_sha256;
  v1::Supply supply;
  v1::Share share;
};

struct JobRecord {
  v1::Job job;
  // Present while the job is RUNNING.
  std::optional<Lease> lease;
};

// Part of a transaction. Returns the new job's id.
absl::StatusOr<int64_t> InsertJob(Sqlite& sqlite, const v1::Job& job);

// Part of a transaction. Stores the job's state, askers, last attempt and lease, and its wheel or its check of one.
absl::Status UpdateJob(Sqlite& sqlite, const JobRecord& record);

// NOT_FOUND if there is none.
absl::StatusOr<v1::Job> ReadJob(Database& database, int64_t id);

// Of the spec's jobs that have ended with a kept wheel.
absl::StatusOr<std::optional<v1::Job>> LastJobThatLeftAWheel(Database& database, const std::string& spec_id);

// The label that the spec already has; or `label`, with more of its hash if another variant has it.
absl::StatusOr<std::string> UnusedLabel(Database& database, const std::string& spec_id, const v1::Spec& spec,
                                        const std::string& label);

// Those that are waiting or running.
absl::StatusOr<std::vector<JobRecord>> ReadActiveJobs(Database& database);

// STATE_UNSPECIFIED if there is no such attempt.
absl::StatusOr<v1::Attempt::State> ReadAttemptState(Database& database, const std::string& id);

// Visits up to `count` of the latest attempts that succeeded, the newest first. Of the job, only the spec and what kind
// of job it is are set.
absl::Status VisitSuccesses(Database& database, int count,
                            absl::FunctionRef<void(const v1::Job&, v1::Attempt::Kind, absl::Duration)> visit);

absl::StatusOr<int64_t> CountJobs(Database& database, v1::Job::State state);

// Of those that succeeded or failed, the last to end first.
absl::StatusOr<std::vector<int64_t>> LastFinishedJobIds(Database& database, int count);

// `states` and `user` may be empty. The user's name matches in any letter case.
absl::StatusOr<PageOfNumbers> ListJobIds(Database& database, const std::vector<v1::Job::State>& states,
                                         const std::string& user, SqlFilter filter, const Page& page);

}  // namespace wheelfarm
