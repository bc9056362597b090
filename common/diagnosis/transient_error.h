// Tells a server's transient errors from permanent ones, and retries the transient ones.
#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/status.h>
#include <absl/strings/string_view.h>
#include <absl/time/time.h>

#include <string>

namespace wheelfarm {

// Returns the last line in which skopeo, apt, dnf, micromamba or git reports a 408, a 429, a 5xx, a broken connection
// or a time-out. Returns an empty string if there is no such line.
std::string FindTransientErrorLine(absl::string_view output);

// Marks an error as one that a retry may avoid.
absl::Status MarkTransient(absl::Status error);
bool IsTransient(const absl::Status& status);

// When RetryTransient gives up, the message of its error contains this text.
inline constexpr absl::string_view kTransientErrorNote = " (a passing fault, tried ";

// Calls `attempt` until its result is not transient, at most `max_tries` times. Between tries it calls `pause` with the
// error and the time to wait, which is 1 s at first and grows fourfold. `pause` returns false to give up. The last
// error says how many tries were made.
absl::Status RetryTransient(int max_tries, absl::FunctionRef<absl::Status()> attempt,
                            absl::FunctionRef<bool(const absl::Status&, absl::Duration)> pause);

}  // namespace wheelfarm
