// All three programs use these exit statuses.
#pragma once

#include <absl/status/status.h>

namespace wheelfarm {

inline constexpr int kExitDone = 0;
inline constexpr int kExitFailed = 1;
inline constexpr int kExitBadUsage = 2;
inline constexpr int kExitRefused = 3;
inline constexpr int kExitNoFarm = 4;
inline constexpr int kExitInterrupted = 130;

int ExitStatusFor(const absl::Status& status);

// Returns a code that ExitStatusFor maps to `exit_status`, for passing on another program's failure.
absl::StatusCode CodeForExitStatus(int exit_status);

// Returns the exit status for `status`. An error is also printed to standard error, as "program: message".
int ReportOutcome(absl::string_view program, const absl::Status& status);

}  // namespace wheelfarm
