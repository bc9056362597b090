// Jobs, attempts and leases in the database.
#pragma once

#include <absl/status/statusor.h>

#include <optional>
#include <string>
#include <vector>

#include "coordinator/store/database.h"
#include "coordinator/store/listing.h"
#include "wheelfarm/v1/job.pb.h"
#include "wheelfarm/v1/machine.pb.h"

namespace wheelfarm {

// A worker's hold on a job, for the job's last attempt.
struct Lease {
  std::string worker_id;
  std::string run_id;
  std::string cache_token;
  v1::Supply supply;
  v1::Share share;
};

struct JobRecord {
  v1::Job job;
  // Present while the job is RUNNING.
  std::optional<Lease> lease;
};

// Returns the new job's id.
absl::StatusOr<int64_t> InsertJob(Database& database, const v1::Job& job);

// Stores the job's state, its last attempt, its lease, and its wheel or its check of one, all or nothing.
absl::Status UpdateJob(Database& database, const JobRecord& record);

// NOT_FOUND if there is none.
absl::StatusOr<v1::Job> ReadJob(Database& database, int64_t id);

// Of the spec's jobs that have ended with a kept wheel.
absl::StatusOr<std::optional<v1::Job>> LastJobThatLeftAWheel(Database& database, const std::string& spec_id);

// The label that the spec already has; or `label`, with more of its hash if another variant has it.
absl::StatusOr<std::string> UnusedLabel(Database& database, const v1::Spec& spec, const std::string& label);

// Those that are waiting or running.
absl::StatusOr<std::vector<JobRecord>> ReadActiveJobs(Database& database);

// STATE_UNSPECIFIED if there is no such attempt.
absl::StatusOr<v1::Attempt::State> ReadAttemptState(Database& database, const std::string& id);

absl::StatusOr<PageOfNumbers> ListJobIds(Database& database, const std::vector<v1::Job::State>& states,
                                         SqlFilter filter, const Page& page);

}  // namespace wheelfarm
