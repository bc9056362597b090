#include "coordinator/scheduler/requirements.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <vector>

#include "common/diagnosis/explain.h"
#include "common/spec/matching_gpus.h"
#include "common/spec/share.h"
#include "common/spec/toolchain_parts.h"

namespace wheelfarm {

using Phrases = std::vector<std::string>;

namespace {

// The oldest Worker.spec_edition that can do all that the job asks.
int EditionOf(const v1::Job& job) {
  const v1::Spec& spec = job.spec();
  const auto is_compiler = [](const v1::Layer& layer) { return IsCompiler(layer.part()); };
  const v1::Supply& supply = job.needs().supply();
  const bool has_compiler_layer = FindLayer(supply, "root") != nullptr && absl::c_any_of(supply.layers(), is_compiler);
  return spec.recipe().keras() || !spec.fixes().empty() || !spec.cuda_runtime().libraries().empty() ||
                 has_compiler_layer
             ? 1
             : 0;
}

}  // namespace

Phrases UnmetRequirements(const v1::Job& job, const v1::Worker& worker) {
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
  if (worker.spec_edition() < EditionOf(job))
    obstacles.emplace_back("Wheelfarm is too old for this job (upgrade the worker)");
  if (machine.memory_mb() < job.needs().memory_mb()) {
    obstacles.push_back(
        absl::StrCat("memory is ", machine.memory_mb(), " MB of the ", job.needs().memory_mb(), " needed"));
  }
  return obstacles;
}

std::string DiskObstacle(const v1::Job& job, const v1::Worker& worker) {
  const int64_t free_mb = worker.machine().free_disk_mb();
  // A busy worker's disk holds a build that will be gone by the time it takes another.
  if (!worker.shares().empty() || free_mb >= job.needs().disk_mb()) return "";
  return absl::StrCat("free disk is ", free_mb, " MB of the ", job.needs().disk_mb(), " needed");
}

bool IsSuspect(const v1::Job& job, const v1::Worker& worker) {
  int faults = 0;
  for (const v1::Attempt& attempt : job.attempts()) {
    if (attempt.worker_name() != worker.name()) continue;
    if (attempt.diagnosis().retry() == kRetryElsewhere) return true;
    if (attempt.state() == v1::Attempt::WORKER_FAULT) ++faults;
  }
  return faults >= 2;
}

bool IsStillStopping(const v1::Job& job, const v1::Worker& worker) {
  return absl::c_any_of(worker.shares(), [&](const v1::Share& share) { return share.job_id() == job.id(); });
}

namespace {

// On the idle worker. Memory beyond the estimate is shared out like the cores, so that one large compile fits.
v1::Share FullShare(const v1::Job& job, const v1::Worker& worker) {
  const v1::Machine& machine = worker.machine();
  const v1::Needs& needs = job.needs();
  const int all_cores = std::max(1, machine.cores());
  const int max_cores = worker.cores_per_job() > 0 ? worker.cores_per_job() : needs.most_cores();
  v1::Share share;
  share.set_job_id(job.id());
  share.set_cores(max_cores > 0 ? std::min(max_cores, all_cores) : all_cores);
  share.set_memory_mb(
      std::min(machine.memory_mb(), std::max(needs.memory_mb() + (share.cores() - 1) * needs.memory_per_compile_mb(),
                                             machine.memory_mb() * share.cores() / all_cores)));
  share.set_disk_mb(needs.disk_mb());
  return share;
}

}  // namespace

Load Load::Of(const v1::Worker& worker) {
  Load load;
  for (const v1::Share& share : worker.shares()) load.Add(share);
  return load;
}

void Load::Add(const v1::Share& share) {
  ++jobs;
  cores += share.cores();
  memory_mb += share.memory_mb();
  disk_mb += share.disk_mb();
}

std::optional<v1::Share> RoomFor(const v1::Job& job, const v1::Worker& worker, const Load& load) {
  const v1::Share full = FullShare(job, worker);
  if (load.jobs == 0) return full;
  const v1::Machine& machine = worker.machine();
  v1::Share share = full;
  share.set_cores(static_cast<int>(std::min<int64_t>(full.cores(), machine.cores() - load.cores)));
  share.set_memory_mb(std::min(full.memory_mb(), machine.memory_mb() - load.memory_mb));
  // The others may yet write all of their disk.
  const bool fits = share.cores() > 0 && share.memory_mb() >= job.needs().memory_mb() &&
                    machine.free_disk_mb() - load.disk_mb >= share.disk_mb() &&
                    2 * CompilesWithin(share, job.needs()) >= CompilesWithin(full, job.needs());
  return fits ? std::optional(share) : std::nullopt;
}

}  // namespace wheelfarm
