// Limits on a sandbox's memory and processes, through cgroup v2 or v1.
#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <memory>
#include <string>
#include <vector>

#include "common/base/files.h"
#include "worker/task/errors.h"

namespace wheelfarm {

// A limit that was enforced on a sandbox.
struct LimitViolation {
  // `enforcer` is "kernel" or "worker".
  static LimitViolation OutOfMemory(const char* enforcer, int64_t limit_mb);

  std::string message;
  FailureCause cause;
};

// The control group of one sandbox. It is removed with this object, and must be empty by then.
class ControlGroup {
 public:
  ControlGroup(const ControlGroup&) = delete;
  ControlGroup& operator=(const ControlGroup&) = delete;
  ~ControlGroup();

  // Returns the files to which a process writes its id to join the group.
  std::vector<fs::path> MemberFiles() const;

  // Returns the limits that the kernel has enforced since the last call.
  std::vector<LimitViolation> TakeLimitViolations();

  // Measures the group's memory without its page cache, unless it has just done so or has no limit on memory.
  void SampleMemory(absl::Time now);
  // Returns the largest sample so far.
  int64_t peak_memory_mb() const { return peak_memory_mb_; }

 private:
  friend class ControlGroups;
  ControlGroup() = default;

  struct Counter {
    fs::path file;
    std::string name;
    LimitViolation violation;
    int64_t seen = 0;
  };

  std::vector<fs::path> directories_;
  std::vector<Counter> counters_;
  fs::path memory_statistics_;
  absl::Time next_sample_ = absl::InfinitePast();
  int64_t peak_memory_mb_ = 0;
};

// The control groups under which this process may create others. It is thread-safe.
class ControlGroups {
 public:
  // With cgroup v2 this moves the process into a group of its own, so call it before starting any child process.
  static ControlGroups Claim();

  bool limits_memory() const { return !memory_.empty(); }
  bool limits_processes() const { return !processes_.empty(); }

  // Creates a group with whichever of the two limits can be enforced. Zero means no limit.
  absl::StatusOr<std::unique_ptr<ControlGroup>> Create(int64_t memory_mb, int64_t processes) const;

 private:
  // Each is empty if this process may not use that controller. With cgroup v2 they are the same directory.
  fs::path memory_;
  fs::path processes_;
};

}  // namespace wheelfarm
