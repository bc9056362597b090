// Telling a server's passing fault from a lasting one, and trying again.
#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/status.h>
#include <absl/strings/string_view.h>
#include <absl/time/time.h>

#include <string>

namespace wheelfarm {

// The last line in which skopeo, apt, dnf, micromamba or git tells of a 408, a 429, a 5xx, a broken connection or a
// time-out; empty if there is none.
std::string FindTransientErrorLine(absl::string_view output);

// Marks an error as one that another try may not have.
absl::Status MarkTransient(absl::Status error);
bool IsTransient(const absl::Status& status);

// The message of the error that RetryTransient gives up with has this in it.
inline constexpr absl::string_view kTransientErrorNote = " (a passing fault, tried ";

// Calls `attempt` until its result is not marked so, at most `max_tries` times. The pauses are 1 s and then each four
// times the last. `pause` gets the error too, and returns false to give up. The last error says how often it was tried.
absl::Status RetryTransient(int max_tries, absl::FunctionRef<absl::Status()> attempt,
                            absl::FunctionRef<bool(const absl::Status&, absl::Duration)> pause);

}  // namespace wheelfarm
