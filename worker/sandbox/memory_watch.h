#pragma once

#include <sys/types.h>

#include <atomic>
#include <cstdint>
#include <thread>

#include "common/base/cancellation.h"

namespace wheelfarm {

// Holds a process and its descendants to a limit on memory where there is no control group. It measures them several
// times a second, and past the limit kills the largest, as the kernel would.
class MemoryWatch {
 public:
  MemoryWatch(pid_t top, int64_t max_mb);
  ~MemoryWatch();

  int64_t max_mb() const { return max_mb_; }

  // Whether it has killed a process since the last call.
  bool TakeBreach() { return has_killed_.exchange(false); }

 private:
  void Enforce();

  const pid_t top_;
  const int64_t max_mb_;
  std::atomic<bool> has_killed_ = false;
  CancellationToken ending_;
  std::thread watcher_;
};

}  // namespace wheelfarm
