#pragma once

#include <absl/status/statusor.h>

#include "common/base/cancellation.h"
#include "common/base/files.h"
#include "common/diagnosis/rules.h"
#include "wheelfarm/v1/job.pb.h"

namespace wheelfarm {

// The retry words that the farm acts on.
inline constexpr const char* kRetrySame = "same";
inline constexpr const char* kRetryFewerJobs = "fewer-jobs";
inline constexpr const char* kRetryElsewhere = "elsewhere";

// Diagnoses a log from the file's position to its end. CANCELLED on `stop`.
absl::StatusOr<v1::Diagnosis> Explain(const Fd& log, const DiagnosisRules& rules, const CancellationToken& stop);

// Puts the job's id into the commands of the fix, since a rule does not know it.
void NameJob(int64_t job_id, v1::Diagnosis& diagnosis);

}  // namespace wheelfarm
