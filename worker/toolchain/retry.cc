#include "worker/toolchain/retry.h"

#include <absl/strings/str_cat.h>

#include "common/base/clock.h"
#include "common/diagnosis/passing_fault.h"

namespace wheelfarm {

absl::Status OutlastPassingFaults(const AttemptContext& context, absl::FunctionRef<absl::Status()> attempt) {
  constexpr int kMaxTries = 5;
  const absl::Status status = RetryTransient(kMaxTries, attempt, [&](const absl::Status& fault, absl::Duration pause) {
    if (SteadyNow() + pause > context.deadline) return false;
    context.log.Note(absl::StrCat("trying again in ", absl::FormatDuration(pause), ", after: ", fault.message()));
    return !context.stop.Wait(pause);
  });
  return !status.ok() && context.stop.cancelled() ? absl::CancelledError("stopped") : status;
}

}  // namespace wheelfarm
