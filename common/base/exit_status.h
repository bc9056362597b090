// The exit statuses that all three programs share.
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

// The code that ExitStatusFor turns into `exit_status`, for passing on another program's failure.
absl::StatusCode CodeForExitStatus(int exit_status);

// Prints an error as "program: message" on one line of standard error, and returns the exit status for it.
int ReportOutcome(absl::string_view program, const absl::Status& status);

}  // namespace wheelfarm
