// Enforce a sandbox's limits where the kernel cannot. Each monitor has its own thread.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <cstdint>
#include <thread>

#include "common/base/cancellation.h"
#include "common/base/files.h"

namespace wheelfarm {

// Limits the memory of a process and its descendants where there is no control group. It measures them several times a
// second, and past the limit kills the largest, as the kernel would.
class MemoryMonitor {
 public:
  MemoryMonitor(pid_t top, int64_t max_mb);
  ~MemoryMonitor();

  int64_t max_mb() const { return max_mb_; }
  // Returns the most that it has measured.
  int64_t peak_mb() const { return peak_kb_ >> 10; }

  // Returns whether it has killed a process since the last call.
  bool TakeViolation() { return has_killed_.exchange(false); }

 private:
  void Enforce();

  const pid_t top_;
  const int64_t max_mb_;
  std::atomic<bool> has_killed_ = false;
  std::atomic<int64_t> peak_kb_ = 0;
  // The quick measure's total when the slow one was last taken for the peak. Only the watcher uses it.
  int64_t peak_resident_kb_ = 0;
  CancellationToken shutdown_;
  std::thread watcher_;
};

// Detects that a directory has outgrown a limit. Quotas need root, so it measures the directory: rarely as a rule, and
// sooner when the disk has filled by enough to put the directory over its limit.
class DiskMonitor {
 public:
  DiskMonitor(fs::path directory, int64_t max_mb);
  ~DiskMonitor();

  bool is_over() const { return is_over_; }

 private:
  void Watch();

  const fs::path directory_;
  const int64_t max_mb_;
  std::atomic<bool> is_over_ = false;
  CancellationToken shutdown_;
  std::thread watcher_;
};

}  // namespace wheelfarm
