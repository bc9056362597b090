// The classes of the worker's errors. A class is a payload of the status, so that neither its code nor the wording of
// its message decides what becomes of a job. A status that is built anew from a message has no class.
#pragma once

#include <absl/status/status.h>
#include <absl/strings/string_view.h>

#include <optional>
#include <string>
#include <vector>

namespace wheelfarm {

// Returns an error that is the fault of the build or the wheel, so that another try would end the same way. Every other
// error is the worker's fault.
absl::Status BuildFailure(absl::string_view message);
bool IsBuildFailure(const absl::Status& status);

// Turns any error into a build failure with the same message and causes.
absl::Status AsBuildFailure(const absl::Status& status);
// Turns a build failure into an INTERNAL error with the same message and causes. Other statuses pass unchanged.
absl::Status AsWorkerFault(const absl::Status& status);

// Returns whether the work was cancelled, or has lost its job to a later attempt.
inline bool IsInterruption(const absl::Status& status) { return absl::IsCancelled(status) || absl::IsAborted(status); }

// Returns an error with the code, class and causes of `error`, and a new message.
absl::Status WithMessage(const absl::Status& error, absl::string_view message);

// A cause of failure that the worker knows without reading a log. Each selects a rule in common/diagnosis/rules, which
// has the advice and the retry decision, and takes the details that are listed here.
struct FailureCause {
  enum Kind {
    kOutOfMemory,         // The limit, with its unit.
    kProcessLimit,        // The limit.
    kLimitExceeded,       // What happened, the config key, and the step's name.
    kLayerUnavailable,    // The layer's title.
    kChecksumMismatch,    // The layer's title.
    kServerFault,         // The layer's title, and what the servers answered.
    kFingerprintFailed,   // No details.
    kKilled,              // The step's name.
    kIllegalInstruction,  // No details.
    kWrongConfiguration,  // What configure wrote differently.
    kCheckFailed,         // The check's name.
    kCheckNotRun,         // The check's name.
  };

  // Returns the name by which the rules refer to this kind.
  const char* name() const;

  Kind kind;
  std::vector<std::string> details;
};

// Adds a cause to an error, replacing any earlier cause of that kind.
absl::Status WithCause(absl::Status error, const FailureCause& cause);
std::optional<FailureCause> FindCause(const absl::Status& status, FailureCause::Kind kind);
std::vector<FailureCause> CausesOf(const absl::Status& status);

// Returns the error "<what>; <advice>raise <key> in the worker's config", with the cause kLimitExceeded.
absl::Status LimitExceeded(absl::StatusCode code, const std::string& what, absl::string_view advice, const char* key);

}  // namespace wheelfarm
