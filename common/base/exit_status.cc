#include "common/base/exit_status.h"

#include <iostream>

#include "common/base/text.h"

namespace wheelfarm {

int ExitStatusFor(const absl::Status& status) {
  switch (status.code()) {
    case absl::StatusCode::kOk:
      return kExitDone;
    case absl::StatusCode::kInvalidArgument:
    case absl::StatusCode::kNotFound:
    case absl::StatusCode::kAlreadyExists:
      return kExitBadUsage;
    case absl::StatusCode::kFailedPrecondition:
      return kExitRefused;
    case absl::StatusCode::kUnavailable:
    case absl::StatusCode::kDeadlineExceeded:
    case absl::StatusCode::kUnauthenticated:
    case absl::StatusCode::kPermissionDenied:
      return kExitNoFarm;
    case absl::StatusCode::kCancelled:
      return kExitInterrupted;
    default:
      return kExitFailed;
  }
}

absl::StatusCode CodeForExitStatus(int exit_status) {
  switch (exit_status) {
    case kExitBadUsage:
      return absl::StatusCode::kInvalidArgument;
    case kExitRefused:
      return absl::StatusCode::kFailedPrecondition;
    case kExitNoFarm:
      return absl::StatusCode::kUnavailable;
    default:
      return absl::StatusCode::kInternal;
  }
}

int ReportOutcome(absl::string_view program, const absl::Status& status) {
  if (!status.ok()) std::cerr << program << ": " << PrintableLine(status.message(), 6000) << '\n';
  return ExitStatusFor(status);
}

}  // namespace wheelfarm
