// How a job moves from state to state. These are pure functions; the scheduler stores what they return.
#pragma once

#include <absl/time/time.h>

#include <optional>
#include <string>

#include "coordinator/db/job_records.h"
#include "coordinator/scheduler/policy/policy.h"
#include "wheelfarm/v1/machine.pb.h"

namespace wheelfarm {

// This counts every attempt, so that workers which keep handing a job back cannot do so for ever.
inline constexpr int kMaxAttempts = 200;

// A build that failed is run again unchanged, here or elsewhere, at most this many times.
inline constexpr int kMaxUnchangedRetries = 2;

struct AttemptEnd {
  v1::Attempt::State state = v1::Attempt::STATE_UNSPECIFIED;
  std::string failure;
  std::optional<v1::Progress> progress;
  v1::Report report;
  // With SUCCEEDED, this describes the wheel's file. Its other fields come from the job.
  v1::Wheel wheel;
  v1::Diagnosis diagnosis;
  // With FAILED, this says that another connected worker can build the job.
  bool could_go_elsewhere = false;
  v1::BuildProfile profile;
};

JobRecord WithAttemptStarted(v1::Job job, const std::string& attempt_id, Lease lease, const std::string& worker_name,
                             absl::Time now);

// The job must be RUNNING.
JobRecord WithAttemptEnded(v1::Job job, AttemptEnd end, const Policy& policy, absl::Time now);

// Returns when a waiting job may be tried again. Each fault or transient failure makes the pause longer.
absl::Time RetryTime(const v1::Job& job, const Policy& policy);

// Returns half of Bazel's --jobs in the last attempt that ran out of memory, or 0 if none did.
int MaxParallelJobs(const v1::Job& job);

// The job must be WAITING.
JobRecord WithToolchainFailure(v1::Job job, std::string why, absl::Time now);

// The job must be WAITING or RUNNING.
JobRecord WithJobCancelled(v1::Job job, absl::Time now);

// Returns null if the user never asked for the job.
v1::Asker* FindAsker(v1::Job& job, const std::string& user);

}  // namespace wheelfarm
