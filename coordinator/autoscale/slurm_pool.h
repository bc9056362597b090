#pragma once

#include <functional>
#include <map>
#include <string>

#include "coordinator/autoscale/slurm.h"
#include "coordinator/execution/helper_pool.h"
#include "coordinator/scheduler/scheduler.h"

namespace wheelfarm {

// Asks Slurm for a worker for each job that lacks one, and for helpers for each build with a long backlog of compiles.
// Slurm's own queue is the record of what was started, so a restarted coordinator resumes its allocations. It is not
// thread-safe.
class SlurmPool {
 public:
  // It is called for each new worker, since the token may have been replaced.
  using InvitationSource = std::function<absl::StatusOr<std::string>()>;

  SlurmPool(const SlurmConfig& config, const fs::path& state, const std::string& installer, Scheduler& scheduler,
            const HelperPool& helpers, InvitationSource invite);

  // Call it every `poll_seconds`. An error becomes part of the jobs' waiting reason.
  void Tick(absl::Time now);

 private:
  // The allocations that have not ended.
  struct AllocationCounts {
    int64_t all = 0;
    int64_t idle = 0;
    std::vector<Allocation> pending;
    std::vector<Allocation> starting;
  };

  // No worker is started until `pause_end` for a job that an idle worker did not take.
  struct JobBackoff {
    std::string reason;
    int count = 0;
    absl::Time pause_end;
  };

  int64_t CountWantedHelpers() const;
  absl::StatusOr<AllocationCounts> CountAllocations(const std::vector<v1::Worker>& workers, absl::Time now);
  void Adjust(AllocationCounts& counts, int64_t wanted, absl::Time now);
  void RecordError(const std::string& error, absl::Time now);
  std::string FormatStatus(const AllocationCounts& counts) const;
  void Publish(const std::string& status, absl::Time now);

  const SlurmConfig& config_;
  const SlurmCommands slurm_;
  Scheduler& scheduler_;
  const HelperPool& helpers_;
  const InvitationSource invite_;

  bool has_listed_ = false;
  // The allocations whose end is yet to be seen, and whether each one's worker has joined.
  std::map<std::string, bool> tracked_;
  std::map<int64_t, JobBackoff> declined_;
  // These three cover the time since a worker last joined.
  std::string last_error_;
  int failures_ = 0;
  absl::Time pause_end_ = absl::InfinitePast();
};

}  // namespace wheelfarm
