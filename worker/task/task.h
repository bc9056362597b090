// What every task needs. A task is any piece of work that the worker does in sandboxes, such as an attempt at a job.
#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/status.h>
#include <absl/time/time.h>

#include <string>

#include "common/base/backoff.h"
#include "common/base/cancellation.h"
#include "wheelfarm/v1/job.pb.h"
#include "worker/task/errors.h"

namespace wheelfarm {

// Receives a task's output and progress. Implementations are thread-safe.
class TaskLog {
 public:
  virtual ~TaskLog() = default;

  // Appends a step's output. An error, such as a log that is over its limit, stops the step.
  virtual absl::Status Write(absl::string_view bytes) = 0;
  // Appends one line from the worker itself.
  virtual void Print(absl::string_view line) = 0;
  // Names the step in the progress, and prints its name with `detail`.
  virtual void StartStep(const std::string& step, absl::string_view detail) = 0;
  // Records something that explains a failure of the current step, whichever error the step ends with.
  virtual void AddCause(const FailureCause& cause) = 0;

  virtual void SetProgress(const v1::Progress& progress) = 0;
  virtual v1::Progress progress() const = 0;
};

// Says where a task logs and when it must end. The log and the token outlive the task.
struct TaskControl {
  TaskLog& log;
  const CancellationToken& stop;
  // The deadline is a time of SteadyNow.
  absl::Time deadline = absl::InfiniteFuture();
};

// Repeats `call` while its server is unreachable (UNAVAILABLE) or out of disk (RESOURCE_EXHAUSTED). It has no time
// limit, since hours of compiling may depend on the call. Returns CANCELLED once `stop` is cancelled.
inline absl::Status RetryUntilStopped(const CancellationToken& stop, absl::FunctionRef<absl::Status()> call) {
  for (int failures = 1;; ++failures) {
    absl::Status status = call();
    if (!absl::IsUnavailable(status) && !absl::IsResourceExhausted(status)) return status;
    const Backoff backoff{.first = absl::Milliseconds(200), .max = absl::Seconds(absl::IsUnavailable(status) ? 2 : 10)};
    if (stop.Wait(backoff.After(failures))) return absl::CancelledError("stopped");
  }
}

}  // namespace wheelfarm
