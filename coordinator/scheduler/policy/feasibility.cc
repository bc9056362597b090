#include "coordinator/scheduler/policy/feasibility.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <cstring>
#include <vector>

#include "common/base/digest.h"
#include "common/catalog/parts.h"
#include "common/diagnosis/diagnoser.h"
#include "common/spec/job_kind.h"
#include "common/spec/resources.h"
#include "common/spec/toolchain_parts.h"

namespace wheelfarm {
namespace {

// Returns the oldest Worker.spec_edition that can do all that the job asks.
int RequiredSpecEdition(const v1::Job& job) {
  const v1::Spec& spec = job.spec();
  const auto is_compiler = [](const v1::Layer& layer) { return IsCompiler(layer.part()); };
  const v1::Supply& supply = job.needs().supply();
  const bool has_compiler_layer =
      FindLayer(supply, layer_part::kRoot) != nullptr && absl::c_any_of(supply.layers(), is_compiler);
  return spec.recipe().keras() || !spec.fixes().empty() || !spec.cuda_runtime().libraries().empty() ||
                 has_compiler_layer
             ? 1
             : 0;
}

// Returns the job's share of the idle worker. Memory beyond the estimate is divided like the cores, so that one large
// compile fits.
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

EquivalenceClass DigestOf(const google::protobuf::Message& message) {
  Sha256 hash;
  hash.Add(message.SerializeAsString());
  EquivalenceClass digest = 0;
  std::memcpy(&digest, hash.FinishRaw().data(), sizeof digest);
  return digest;
}

}  // namespace

std::vector<std::string> UnmetRequirements(const v1::Job& job, const v1::Worker& worker) {
  const v1::Machine& machine = worker.machine();
  std::vector<std::string> obstacles;
  // A build runs its own output, so the builder's CPU needs every feature.
  const std::vector<std::string> missing = MissingCpuFeatures(job.spec(), machine);
  if (!missing.empty()) obstacles.push_back("the CPU lacks " + absl::StrJoin(missing, ", "));
  if (KindOf(job) == JobKind::kGpuCheck) {
    if (MatchingGpus(job.spec(), machine).empty()) obstacles.emplace_back("no GPU runs the wheel's machine code");
  } else if (worker.lacks_qemu() && KindOf(job) != JobKind::kPreflight) {
    obstacles.emplace_back("qemu is missing, which checks wheels (run 'apt install qemu-user-static')");
  }
  if (worker.spec_edition() < RequiredSpecEdition(job))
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

bool HasFailedOn(const v1::Job& job, const v1::Worker& worker) {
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

WorkerLoad WorkerLoad::Of(const v1::Worker& worker) {
  WorkerLoad load;
  for (const v1::Share& share : worker.shares()) load.Add(share);
  return load;
}

void WorkerLoad::Add(const v1::Share& share) {
  ++jobs;
  cores += share.cores();
  memory_mb += share.memory_mb();
  disk_mb += share.disk_mb();
}

std::optional<v1::Share> AvailableShare(const v1::Job& job, const v1::Worker& worker, const WorkerLoad& load) {
  const v1::Share full = FullShare(job, worker);
  if (load.jobs == 0) return full;
  const v1::Machine& machine = worker.machine();
  v1::Share share = full;
  share.set_cores(static_cast<int>(std::min<int64_t>(full.cores(), machine.cores() - load.cores)));
  share.set_memory_mb(std::min(full.memory_mb(), machine.memory_mb() - load.memory_mb));
  // The other jobs may yet write all of their share of the disk.
  const bool fits = share.cores() > 0 && share.memory_mb() >= job.needs().memory_mb() &&
                    machine.free_disk_mb() - load.disk_mb >= share.disk_mb() &&
                    2 * MaxParallelCompiles(share, job.needs()) >= MaxParallelCompiles(full, job.needs());
  return fits ? std::optional(share) : std::nullopt;
}

// Both functions clear the fields that are known not to matter, so that a new field makes more classes rather than a
// wrong answer.
EquivalenceClass ClassOf(const v1::Job& job) {
  v1::Job shape;
  shape.set_preflight(job.preflight());
  *shape.mutable_needs() = job.needs();
  v1::Spec& spec = *shape.mutable_spec() = job.spec();
  if (KindOf(job) == JobKind::kGpuCheck) {
    shape.set_gpu_check_of("any");
  } else {
    spec.clear_caps();
  }
  if (spec.source().has_tree_sha256()) spec.mutable_source()->set_tree_sha256("any");
  for (auto* list : {spec.mutable_configs(), spec.mutable_features(), spec.mutable_bazel_flags(), spec.mutable_pip(),
                     spec.mutable_patches(), spec.mutable_recipe()->mutable_environment(),
                     spec.mutable_recipe()->mutable_bazel_flags()}) {
    list->Clear();
  }
  return DigestOf(shape);
}

EquivalenceClass ClassOf(const v1::Worker& worker) {
  v1::Worker shape = worker;
  shape.clear_id();
  shape.clear_name();
  shape.clear_shares();
  shape.clear_warm();
  shape.clear_online();
  shape.clear_last_contact_time();
  shape.clear_hold();
  shape.mutable_machine()->clear_free_disk_mb();
  for (v1::Gpu& gpu : *shape.mutable_machine()->mutable_gpus()) gpu.clear_id();
  return DigestOf(shape);
}

const Feasibility& FeasibilityCache::Of(const v1::Job& job, EquivalenceClass job_class,
                                        const WorkersByClass::value_type& workers) {
  const auto [entry, is_new] = entries_.try_emplace({job_class, workers.first});
  Feasibility& feasibility = entry->second;
  if (!is_new) return feasibility;
  const v1::Worker& worker = **workers.second.begin();
  feasibility.unmet_requirements = UnmetRequirements(job, worker);
  ToolchainMatch match = MatchToolchain(job, worker, inventory_);
  feasibility.toolchain_obstacle = std::move(match.obstacle);
  if (!feasibility.is_feasible()) return feasibility;
  for (const v1::Layer& layer : match.supply->layers()) {
    feasibility.layers.push_back({layer.key(), PartTitle(layer.part(), layer.version()),
                                  !layer.origins().empty() && layer.origins(0).has_folder()});
  }
  return feasibility;
}

void FeasibilityCache::ClearIfLarge() {
  constexpr std::size_t kMaxPairs = 200'000;
  if (entries_.size() > kMaxPairs) Clear();
}

std::vector<std::string> MissingCpuFeatures(const v1::Spec& spec, const v1::Machine& machine) {
  std::vector<std::string> missing;
  absl::c_copy_if(spec.isa(), std::back_inserter(missing),
                  [&](const std::string& feature) { return !absl::c_linear_search(machine.cpu_features(), feature); });
  return missing;
}

}  // namespace wheelfarm
