// Limits on a sandbox's memory and processes, through cgroup v2 or v1.
#pragma once

#include <absl/status/statusor.h>

#include <memory>
#include <string>
#include <vector>

#include "common/base/files.h"

namespace wheelfarm {

// One sandbox's. It is removed with this object, by when it must be empty.
class ControlGroup {
 public:
  ControlGroup(const ControlGroup&) = delete;
  ControlGroup& operator=(const ControlGroup&) = delete;
  ~ControlGroup();

  // A process joins by writing its id to each.
  std::vector<fs::path> MemberFiles() const;

  // A sentence on each limit that the kernel has enforced since the last call.
  std::vector<std::string> TakeBreaches();

 private:
  friend class ControlGroups;
  ControlGroup() = default;

  struct Counter {
    fs::path file;
    std::string name;
    std::string meaning;
    int64_t seen = 0;
  };

  std::vector<fs::path> directories_;
  std::vector<Counter> counters_;
};

// The groups under which this process may make others. Thread-safe.
class ControlGroups {
 public:
  // With cgroup v2 this moves the process into a group of its own, so call it before starting any other.
  static ControlGroups Claim();

  bool limits_memory() const { return !memory_.empty(); }
  bool limits_processes() const { return !processes_.empty(); }

  // Has those of the limits that can be had. 0 is no limit.
  absl::StatusOr<std::unique_ptr<ControlGroup>> Create(int64_t memory_mb, int64_t processes) const;

 private:
  // Empty where the controller is not ours to use. With cgroup v2 they are one directory.
  fs::path memory_;
  fs::path processes_;
};

}  // namespace wheelfarm
