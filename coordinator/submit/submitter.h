#pragma once

#include <absl/status/statusor.h>

#include <optional>
#include <semaphore>

#include "common/base/cancellation.h"
#include "coordinator/artifacts/wheel_repository.h"
#include "coordinator/auth/source_policy.h"
#include "coordinator/scheduler/scheduler.h"
#include "coordinator/submit/farm_planner.h"

namespace wheelfarm {

// Returns the priority for asking again: the one that the caller gave the job, or else its first asker's.
v1::Asker::Priority PriorityForRetry(const v1::Job& job, const Caller& caller);

// Turns users' requests into jobs. Its methods implement Submit, Import, RetryJob, SubmitBatch, RetryBatch and
// CancelBatch of farm.proto. It is thread-safe.
class Submitter {
 public:
  // `stop` ends the inspection of an imported wheel.
  Submitter(const SourcePolicy& source_policy, Database& database, const BlobStore& blobs, Scheduler& scheduler,
            const FarmPlanner& planner, const WheelRepository& wheels, const CancellationToken& stop)
      : source_policy_(source_policy),
        database_(database),
        blobs_(blobs),
        scheduler_(scheduler),
        planner_(planner),
        wheels_(wheels),
        stop_(stop) {}

  absl::StatusOr<v1::SubmitResponse> Submit(const Caller& caller, const v1::SubmitRequest& request) const;
  absl::StatusOr<v1::SubmitResponse> Import(const Caller& caller, const v1::ImportRequest& request) const;
  absl::StatusOr<v1::SubmitResponse> Retry(const Caller& caller, const v1::RetryJobRequest& request) const;
  absl::StatusOr<v1::Batch> SubmitBatch(const Caller& caller, const v1::SubmitBatchRequest& request) const;
  absl::StatusOr<v1::Batch> RetryBatch(const Caller& caller, int64_t id) const;
  absl::StatusOr<v1::Batch> CancelBatch(const Caller& caller, int64_t id) const;

 private:
  // Gives the template a label that no other variant has, and finds a wheel that an earlier job left unverified.
  absl::StatusOr<Submission> Prepare(JobTemplate job_template, bool force) const;
  absl::StatusOr<std::optional<UnverifiedWheel>> FindUnverifiedWheel(const JobTemplate& job_template) const;
  std::optional<UnverifiedWheel> UnverifiedWheelOf(const v1::Job& job) const;
  absl::StatusOr<v1::SubmitResponse> Enqueue(const Caller& caller, v1::Asker::Priority priority,
                                             absl::StatusOr<Submission> submission) const;
  absl::StatusOr<v1::Batch> ReadOwnBatch(const Caller& caller, int64_t id, const char* action) const;
  absl::Status OfferFallbackWheel(const v1::Spec& spec, v1::SubmitResponse& response) const;
  absl::StatusOr<v1::Inspection> Inspect(const Caller& caller, const fs::path& wheel) const;

  const SourcePolicy& source_policy_;
  Database& database_;
  const BlobStore& blobs_;
  Scheduler& scheduler_;
  const FarmPlanner& planner_;
  const WheelRepository& wheels_;
  const CancellationToken& stop_;
  // Inspecting an imported wheel takes every core and gigabytes of disk, so only two run at once.
  mutable std::counting_semaphore<> inspections_{2};
};

}  // namespace wheelfarm
