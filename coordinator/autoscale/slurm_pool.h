#pragma once

#include <functional>
#include <map>
#include <string>

#include "coordinator/autoscale/slurm_commands.h"
#include "coordinator/scheduler/scheduler.h"

namespace wheelfarm {

// Keeps as many workers allocated as there are jobs for them. Slurm's own queue is the record of what was started, so a
// restarted coordinator takes up its allocations. Not thread-safe.
class SlurmPool {
 public:
  // It is asked anew for each worker, since the token may have been replaced.
  using Inviter = std::function<absl::StatusOr<std::string>()>;

  SlurmPool(const SlurmConfig& config, const fs::path& state, Scheduler& scheduler, Inviter invite);

  // Call it every `poll_seconds`. What goes wrong becomes the jobs' reason for waiting.
  void Tick(absl::Time now);

 private:
  // The allocations that have not ended.
  struct AllocationCounts {
    int64_t all = 0;
    int64_t idle = 0;
    std::vector<Allocation> pending;
    std::vector<Allocation> starting;
  };

  // Of a job that an idle worker passed over.
  struct JobBackoff {
    std::string reason;
    // Before another is tried.
    absl::Duration pause;
    absl::Time pause_end;
  };

  absl::StatusOr<AllocationCounts> CountAllocations(const std::vector<v1::Worker>& workers, absl::Time now);
  void Adjust(AllocationCounts& counts, int64_t wanted, absl::Time now);
  void RecordError(const std::string& trouble, absl::Time now);
  std::string InWords(const AllocationCounts& counts) const;
  void Publish(const std::string& note, absl::Time now);

  const SlurmConfig& config_;
  const SlurmCommands slurm_;
  Scheduler& scheduler_;
  const Inviter invite_;

  bool has_looked_ = false;
  // Those whose end is yet to be seen, and whether each one's worker has joined.
  std::map<std::string, bool> followed_;
  std::map<int64_t, JobBackoff> unfit_;
  // Since a worker last joined.
  std::string last_error_;
  absl::Duration pause_;
  absl::Time pause_end_ = absl::InfinitePast();
};

}  // namespace wheelfarm
