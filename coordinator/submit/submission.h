// The ways in which a job is asked for. Each answer has its wheels presented.
#pragma once

#include <absl/status/statusor.h>

#include "coordinator/services/services.h"

namespace wheelfarm {

// Gives the order a label that no other variant has, and the wheel that an earlier job left unchecked.
absl::StatusOr<Submission> Prepare(const Services& farm, JobTemplate job_template, bool force);

// For asking again: the priority that the caller gave the job, or else its first asker's.
v1::Asker::Priority PriorityToKeep(const v1::Job& job, const Caller& caller);

absl::StatusOr<v1::SubmitResponse> SubmitRequest(const Services& farm, const Caller& caller,
                                                 const v1::SubmitRequest& request);
absl::StatusOr<v1::SubmitResponse> SubmitImport(const Services& farm, const Caller& caller,
                                                const v1::ImportRequest& request);
absl::StatusOr<v1::SubmitResponse> SubmitAgain(const Services& farm, const Caller& caller,
                                               const v1::RetryJobRequest& request);

}  // namespace wheelfarm
