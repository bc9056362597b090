#pragma once

#include <absl/time/time.h>

#include <string>
#include <thread>

#include "common/base/cancellation.h"
#include "common/base/mutex.h"
#include "wheelfarm/v1/job.pb.h"

namespace wheelfarm {

// Shows a job's progress on standard error. A terminal gets one bar that is redrawn in place. Any other output gets a
// line for each step and for each tenth of the build. It is thread-safe.
class ProgressDisplay {
 public:
  ProgressDisplay();
  // Clears the bar.
  ~ProgressDisplay();

  void Show(const v1::Job& job) ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  void DrawBar() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Prints a line above the bar, unless it repeats the last line.
  void PrintLine(const std::string& line) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const bool is_terminal_;
  const absl::Time start_;
  CancellationToken done_;

  // The mutex also orders the writes to standard error.
  Mutex mutex_;
  std::string bar_ ABSL_GUARDED_BY(mutex_);
  std::string last_line_ ABSL_GUARDED_BY(mutex_);
  std::string last_wait_ ABSL_GUARDED_BY(mutex_);
  int attempts_reported_ ABSL_GUARDED_BY(mutex_) = 0;

  // This thread advances the elapsed time while a compile is silent.
  std::thread ticker_;
};

}  // namespace wheelfarm
