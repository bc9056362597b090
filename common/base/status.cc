#include "common/base/status.h"

#include <absl/strings/str_cat.h>

#include <cerrno>
#include <iostream>
#include <system_error>

#include "common/base/text.h"

namespace wheelfarm {

absl::Status WithContext(const absl::Status& status, absl::string_view context) {
  if (status.ok()) return status;
  return {status.code(), absl::StrCat(context, ": ", status.message())};
}

absl::Status SystemError(int error, absl::string_view action) {
  const std::string message = absl::StrCat(action, ": ", std::generic_category().message(error));
  if (error == ENOSPC || error == EDQUOT) return absl::ResourceExhaustedError(message + "; free some disk space");
  if (error == ENOENT) return absl::NotFoundError(message);
  return absl::InternalError(message);
}

int ExitStatusFor(const absl::Status& status) {
  switch (status.code()) {
    case absl::StatusCode::kOk:
      return kExitSuccess;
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
      return kExitUnreachable;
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
    case kExitUnreachable:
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
