// Jobs, attempts and leases in the database.
#pragma once

#include <absl/status/statusor.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "coordinator/db/database.h"
#include "coordinator/db/listing.h"
#include "wheelfarm/v1/job.pb.h"
#include "wheelfarm/v1/machine.pb.h"

namespace wheelfarm {

// A worker's right to run the last attempt of a job.
struct Lease {
  std::string worker_id;
  std::string run_id;
  // The name of the worker's token.
  std::string token_name;
  // This is empty until the attempt opens the cache.
  std::string cache_token_sha256;
  v1::Supply supply;
  v1::Share share;
};

struct JobRecord {
  v1::Job job;
  // A job has a lease while it is RUNNING.
  std::optional<Lease> lease;
};

// Inserts the job, its askers, and its spec if that is new. Returns the job's id.
absl::StatusOr<int64_t> InsertJob(Sqlite& sqlite, const v1::Job& job);

// Stores the job's state, askers, last attempt and lease. If the job has made a wheel, this inserts the wheel; if it
// has run a wheel's GPU check, this adds the result to that wheel.
absl::Status UpdateJob(Sqlite& sqlite, const JobRecord& record);

// Returns the job with its attempts and its wheel. Fails with NOT_FOUND if no job has that id.
absl::StatusOr<v1::Job> ReadJob(Database& database, int64_t id);

// Returns the spec's newest job that has ended and still has a `kept_wheel`, if there is one.
absl::StatusOr<std::optional<v1::Job>> LastJobWithKeptWheel(Database& database, const std::string& spec_id);

// What a table needs to know of a job, which is much quicker to read than the job.
struct JobSummary {
  // The id is 0 if there is no such job.
  int64_t id = 0;
  v1::Job::State state = v1::Job::STATE_UNSPECIFIED;
  absl::Time end_time;
  std::string failure;
  // The user in question asked for the job, and has not withdrawn.
  bool is_wanted = false;
};

// Returns the newest job that builds the spec's wheel.
absl::StatusOr<JobSummary> LastBuildOfSpec(Database& database, const std::string& spec_id, const std::string& user);

// Returns the user who first asked for each job.
absl::StatusOr<std::map<int64_t, std::string>> FirstAskers(Sqlite& sqlite);

// Returns the jobs that are waiting or running.
absl::StatusOr<std::vector<JobRecord>> ReadActiveJobs(Database& database);

// Returns STATE_UNSPECIFIED if no attempt has that id.
absl::StatusOr<v1::Attempt::State> ReadAttemptState(Database& database, const std::string& id);

// Visits the last `count` attempts that succeeded, the newest first, with the kind and duration of each. The job has
// only its spec, the fields that KindOf reads, and one attempt with that attempt's progress and profile.
absl::Status VisitSuccessfulAttempts(Database& database, int count,
                                     absl::FunctionRef<void(const v1::Job&, v1::Attempt::Kind, absl::Duration)> visit);

absl::StatusOr<int64_t> CountJobs(Database& database, v1::Job::State state);

// Returns the ids of the last `count` jobs that succeeded or failed, the last to end first.
absl::StatusOr<std::vector<int64_t>> LastFinishedJobIds(Database& database, int count);

// Returns a page of the jobs that are in one of `states`, that `user` asked for, and whose specs pass `filter`. An
// empty `states` or `user` matches every job. The user's name matches in any letter case.
absl::StatusOr<RowIdPage> ListJobIds(Database& database, const std::vector<v1::Job::State>& states,
                                     const std::string& user, SqlFilter filter, const PageRequest& page);

// Returns whether any job was ever given to a worker.
absl::StatusOr<bool> HasAnyAttempt(Database& database);

// Returns when the oldest waiting job was created, or the infinite future if none waits.
absl::StatusOr<absl::Time> OldestWaitingJobTime(Database& database);

// From now on, the transaction that ends a job also adds the job to the webhook's outbox. Call it before any can end.
absl::Status EnableWebhookOutbox(Database& database);
// Returns the id of the first job in the outbox, or 0 if it is empty.
absl::StatusOr<int64_t> PeekWebhookOutbox(Database& database);
absl::Status PopWebhookOutbox(Database& database);

}  // namespace wheelfarm
