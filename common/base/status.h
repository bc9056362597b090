// Helpers for passing errors up. An error's message is one line that names the cause and, where there is one, the fix.
#pragma once

#include <absl/status/status.h>
#include <absl/status/statusor.h>
#include <absl/strings/string_view.h>

#include <utility>

#define RETURN_IF_ERROR(expression)                                              \
  do {                                                                           \
    if (::absl::Status if_error = (expression); !if_error.ok()) return if_error; \
  } while (false)

#define WHEELFARM_JOIN_TOKENS(a, b) a##b
#define WHEELFARM_JOIN(a, b) WHEELFARM_JOIN_TOKENS(a, b)
#define WHEELFARM_ASSIGN_OR_RETURN(result, target, expression)         \
  auto result = (expression); /* NOLINT(bugprone-macro-parentheses) */ \
  if (!(result).ok()) return (result).status();                        \
  target = *std::move(result) /* NOLINT(bugprone-macro-parentheses) */

// `target` may be a declaration.
#define ASSIGN_OR_RETURN(target, expression) \
  WHEELFARM_ASSIGN_OR_RETURN(WHEELFARM_JOIN(or_error_, __LINE__), target, expression)

namespace wheelfarm {

// Prefixes the message with "context: ". The code stays the same, since retries and exit statuses depend on it.
absl::Status WithContext(const absl::Status& status, absl::string_view context);

// Turns an errno into "action: description". A full disk is RESOURCE_EXHAUSTED and a missing file is NOT_FOUND. Every
// other error is INTERNAL, so that a local fault is never mistaken for the farm denying access.
absl::Status SystemError(int error, absl::string_view action);

// All three programs use these exit statuses.
inline constexpr int kExitSuccess = 0;
inline constexpr int kExitFailed = 1;
inline constexpr int kExitBadUsage = 2;
inline constexpr int kExitRefused = 3;
inline constexpr int kExitUnreachable = 4;
inline constexpr int kExitInterrupted = 130;

int ExitStatusFor(const absl::Status& status);

// Returns a code that ExitStatusFor maps to `exit_status`, for passing on another program's failure.
absl::StatusCode CodeForExitStatus(int exit_status);

// Returns the exit status for `status`. An error is also printed to standard error, as "program: message".
int ReportOutcome(absl::string_view program, const absl::Status& status);

}  // namespace wheelfarm
