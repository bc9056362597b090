#pragma once

#include <absl/time/time.h>

#include <mutex>
#include <string>
#include <thread>

#include "common/base/cancellation.h"
#include "wheelfarm/v1/job.pb.h"

namespace wheelfarm {

// A job's progress on standard error: one bar that is redrawn on a terminal, and elsewhere a line for each step and
// each tenth of the build.
class ProgressDisplay {
 public:
  ProgressDisplay();
  // Clears the bar.
  ~ProgressDisplay();

  void Show(const v1::Job& job);

 private:
  // Both need `mutex_`.
  void Draw() const;
  void Say(const std::string& line);

  const bool terminal_;
  const absl::Time start_;
  CancellationToken done_;

  std::mutex mutex_;  // Guards these, and the output.
  std::string bar_;
  std::string last_said_;
  std::string last_wait_;
  int attempts_explained_ = 0;

  // Keeps the clock moving while a compile is silent.
  std::thread ticker_;
};

}  // namespace wheelfarm
