#pragma once

#include <absl/status/statusor.h>

#include "common/base/cancellation.h"
#include "common/base/files.h"
#include "common/diagnosis/rules.h"
#include "wheelfarm/v1/job.pb.h"

namespace wheelfarm {

// The farm acts on these values of Diagnosis.retry.
inline constexpr const char* kRetrySame = "same";
inline constexpr const char* kRetryFewerJobs = "fewer-jobs";
inline constexpr const char* kRetryElsewhere = "elsewhere";

// Diagnoses a log from the file's current position to its end. Returns CANCELLED if `stop` is cancelled.
absl::StatusOr<v1::Diagnosis> Explain(const Fd& log, const DiagnosisRules& rules, const CancellationToken& stop);

// Puts the job's id into the commands that the fix suggests, since a rule does not know the id.
void NameJob(int64_t job_id, v1::Diagnosis& diagnosis);

}  // namespace wheelfarm
