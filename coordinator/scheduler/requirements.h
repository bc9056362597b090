// Whether a worker's CPU, memory and disk can build a job, and whether it has room now.
// GPUs count only for a GPU check.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "wheelfarm/v1/job.pb.h"
#include "wheelfarm/v1/machine.pb.h"

namespace wheelfarm {

// These name what is in the way, such as "the CPU lacks avx512f". The second is empty if nothing is.
std::vector<std::string> UnmetRequirements(const v1::Job& job, const v1::Worker& worker);
std::string DiskObstacle(const v1::Job& job, const v1::Worker& worker);

// Whether the job has failed there in a way that another machine might not, or twice for the machine's fault.
bool IsSuspect(const v1::Job& job, const v1::Worker& worker);

// Whether the job's last attempt still has its share there.
bool IsStillStopping(const v1::Job& job, const v1::Worker& worker);

// What is spoken for on a worker.
struct Load {
  static Load Of(const v1::Worker& worker);
  void Add(const v1::Share& share);
  bool LeavesACore(const v1::Worker& worker) const { return jobs == 0 || cores < worker.machine().cores(); }

  int jobs = 0;
  int64_t cores = 0;
  int64_t memory_mb = 0;
  int64_t disk_mb = 0;
};

// What the job would get of a worker with that load. Nothing if that is under half of what it would get of the idle
// worker: a build of hours is better off waiting.
std::optional<v1::Share> RoomFor(const v1::Job& job, const v1::Worker& worker, const Load& load);

}  // namespace wheelfarm
