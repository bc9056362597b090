#include "coordinator/scheduler/fit.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <vector>

#include "common/diagnosis/explain.h"
#include "common/machine/matching_gpus.h"
#include "common/machine/share.h"

namespace wheelfarm {
namespace {

using Phrases = std::vector<std::string>;

Phrases LastingObstacles(const v1::Job& job, const v1::Worker& worker) {
  const v1::Machine& machine = worker.machine();
  Phrases obstacles;
  Phrases missing;  // A build runs its own output, so the builder's CPU needs every feature.
  absl::c_copy_if(job.spec().isa(), std::back_inserter(missing),
                  [&](const std::string& feature) { return !absl::c_linear_search(machine.cpu_features(), feature); });
  if (!missing.empty()) obstacles.push_back("the CPU lacks " + absl::StrJoin(missing, ", "));
  if (!job.gpu_check_of().empty()) {
    if (MatchingGpus(job.spec(), machine).empty()) obstacles.emplace_back("no GPU runs the wheel's machine code");
  } else if (worker.lacks_qemu() && !job.preflight()) {
    obstacles.emplace_back("qemu is missing, which checks wheels (run 'apt install qemu-user-static')");
  }
  if (machine.memory_mb() < job.needs().memory_mb()) {
    obstacles.push_back(
        absl::StrCat("memory is ", machine.memory_mb(), " MB of the ", job.needs().memory_mb(), " needed"));
  }
  return obstacles;
}

Phrases MachineObstacles(const v1::Job& job, const v1::Worker& worker) {
  const v1::Machine& machine = worker.machine();
  Phrases obstacles = LastingObstacles(job, worker);
  // A busy worker's disk holds a build that will be gone by the time it takes another.
  if (worker.shares().empty() && machine.free_disk_mb() < job.needs().disk_mb()) {
    obstacles.push_back(
        absl::StrCat("free disk is ", machine.free_disk_mb(), " MB of the ", job.needs().disk_mb(), " needed"));
  }
  for (const v1::Attempt& attempt : job.attempts()) {
    if (attempt.worker_name() == worker.name() && attempt.diagnosis().retry() == kRetryElsewhere) {
      obstacles.push_back(
          absl::StrCat("attempt ", attempt.number(), " failed there (", attempt.diagnosis().cause(), ")"));
    }
  }
  return obstacles;
}

// On the idle worker. Memory beyond the estimate is shared out like the cores, so that one large compile fits.
v1::Share FullShare(const v1::Job& job, const v1::Worker& worker) {
  const v1::Machine& machine = worker.machine();
  const v1::Needs& needs = job.needs();
  const int all_cores = std::max(1, machine.cores());
  const int most = worker.cores_per_job() > 0 ? worker.cores_per_job() : needs.most_cores();
  v1::Share share;
  share.set_job_id(job.id());
  share.set_cores(most > 0 ? std::min(most, all_cores) : all_cores);
  share.set_memory_mb(
      std::min(machine.memory_mb(), std::max(needs.memory_mb() + (share.cores() - 1) * needs.memory_per_compile_mb(),
                                             machine.memory_mb() * share.cores() / all_cores)));
  share.set_disk_mb(needs.disk_mb());
  return share;
}

}  // namespace

bool IsLargeEnough(const v1::Job& job, const v1::Worker& worker) { return LastingObstacles(job, worker).empty(); }

Outfit FitOf(const v1::Job& job, const v1::Worker& worker, const Stock& stock) {
  Outfit outfit = OutfitOf(job, worker, stock);
  Phrases obstacles = MachineObstacles(job, worker);
  if (obstacles.empty()) return outfit;
  if (!outfit.supply) obstacles.push_back(outfit.obstacle);
  return {.obstacle = absl::StrJoin(obstacles, " and ")};
}

std::optional<v1::Share> RoomFor(const v1::Job& job, const v1::Worker& worker, const std::vector<v1::Share>& taken) {
  const v1::Share full = FullShare(job, worker);
  if (taken.empty()) return full;
  // The others may yet write all of their disk.
  v1::Machine free = worker.machine();
  for (const v1::Share& other : taken) {
    if (other.job_id() == job.id()) return std::nullopt;  // Its last attempt is still stopping.
    free.set_cores(free.cores() - other.cores());
    free.set_memory_mb(free.memory_mb() - other.memory_mb());
    free.set_free_disk_mb(free.free_disk_mb() - other.disk_mb());
  }
  v1::Share share = full;
  share.set_cores(std::min(full.cores(), free.cores()));
  share.set_memory_mb(std::min(full.memory_mb(), free.memory_mb()));
  const bool fits = share.cores() > 0 && share.memory_mb() >= job.needs().memory_mb() &&
                    free.free_disk_mb() >= share.disk_mb() &&
                    2 * CompilesWithin(share, job.needs()) >= CompilesWithin(full, job.needs());
  return fits ? std::optional(share) : std::nullopt;
}

}  // namespace wheelfarm
