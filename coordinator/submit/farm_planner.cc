#include "coordinator/submit/farm_planner.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "common/base/process.h"
#include "common/base/status.h"
#include "common/catalog/parts.h"
#include "common/resolver/open_release.h"
#include "common/resolver/resolve.h"
#include "common/spec/identity.h"
#include "common/spec/toolchain_parts.h"
#include "common/spec/tree_archive.h"
#include "coordinator/db/wheel_records.h"
#include "coordinator/scheduler/policy/wheel_reuse.h"

namespace wheelfarm {
namespace {

bool MayDependOnInventory(const v1::PlanResponse& plan) {
  const v1::Supply& supply = plan.needs().supply();
  return plan.verdict() == kRefuse ||
         (FindLayer(supply, layer_part::kRoot) != nullptr && absl::c_any_of(supply.layers(), NeedsMicromamba));
}

// A build runs its own output, so this returns the most of the spec's CPU features that any one worker has.
std::vector<std::string> BuildableFeatures(const v1::Spec& spec, const QueueReader& queue) {
  std::optional<std::vector<std::string>> best;
  for (const auto& [worker_class, features] : queue.CpuFeaturesByWorkerClass()) {
    std::vector<std::string> shared;
    for (const std::string& feature : spec.isa()) {
      if (absl::c_linear_search(features, feature)) shared.push_back(feature);
    }
    if (!best || std::pair(shared.size(), shared) > std::pair(best->size(), *best)) best = std::move(shared);
  }
  return best.value_or(std::vector(spec.isa().begin(), spec.isa().end()));
}

}  // namespace

absl::StatusOr<v1::PlanResponse> FarmPlanner::Plan(v1::Request request, PlanDetail detail) const {
  const auto digest_tree = [](const fs::path& tree) { return DigestTree(tree); };
  return PlanAndComplete(request, digest_tree, detail);
}

absl::StatusOr<v1::PlanResponse> FarmPlanner::PlanAndComplete(v1::Request& request, TreeDigester digest_tree,
                                                              PlanDetail detail) const {
  RETURN_IF_ERROR(ExpandMachineNames(request));
  const auto plan_one = [&](const v1::Request& each, PlanDetail own) { return PlanOneRelease(each, digest_tree, own); };
  ASSIGN_OR_RETURN(v1::PlanResponse plan, PlanNewestRelease(request, catalog_, detail, plan_one));
  if (plan.verdict() == kRefuse || request.machines().empty() || !request.isa().empty()) return plan;

  const std::vector<std::string> buildable = BuildableFeatures(plan.spec(), queue_);
  if (std::ssize(buildable) == plan.spec().isa_size()) return plan;
  ASSIGN_OR_RETURN(const bool is_built, HasWheelFor(request, plan));
  if (is_built) return plan;
  std::vector<std::string> left_out;
  absl::c_set_difference(plan.spec().isa(), buildable, std::back_inserter(left_out));
  request.set_isa(buildable.empty() ? "none" : absl::StrJoin(buildable, ","));
  ASSIGN_OR_RETURN(v1::PlanResponse lesser, plan_one(request, detail));
  for (const std::string& note : plan.notes()) {
    if (!absl::c_linear_search(lesser.notes(), note)) lesser.add_notes(note);
  }
  v1::Finding& warning = *lesser.add_warnings();
  warning.set_flag("isa");
  warning.set_message(absl::StrCat("no worker's CPU has all of the machine's features, so the wheel goes without ",
                                   absl::StrJoin(left_out, " ")));
  if (lesser.verdict() == kAccept) lesser.set_verdict(kWarn);
  return lesser;
}

absl::StatusOr<bool> FarmPlanner::HasWheelFor(const v1::Request& request, const v1::PlanResponse& plan) const {
  JobTemplate job_template{plan.spec(), SpecId(plan.spec()), "", plan.needs()};
  job_template.SetRequest(request, catalog_);
  ASSIGN_OR_RETURN(const std::vector<v1::Wheel> family, WheelsOfFamily(database_, FamilyId(job_template.spec)));
  return FindCoveringWheel(job_template, family) != nullptr;
}

absl::StatusOr<v1::PlanResponse> FarmPlanner::PlanOneRelease(const v1::Request& request, TreeDigester digest_tree,
                                                             PlanDetail detail) const {
  ASSIGN_OR_RETURN(v1::PlanResponse plan, Resolve(request, digest_tree, detail));
  if (plan.verdict() == kRefuse) return plan;
  if (!queue_.HasWorkers()) AddSupplyWarnings(catalog_, plan);
  const absl::Status available = queue_.CheckToolchainAvailable({plan.spec(), SpecId(plan.spec()), "", plan.needs()});
  if (available.ok()) return plan;
  ASSIGN_OR_RETURN(const bool is_built, HasWheelFor(request, plan));
  if (is_built) return plan;
  v1::PlanResponse refusal;
  refusal.set_verdict(kRefuse);
  *refusal.mutable_notes() = plan.notes();
  if (plan.has_official()) *refusal.mutable_official() = plan.official();
  v1::Finding& conflict = *refusal.add_conflicts();
  conflict.set_flag("toolchain");
  conflict.set_message(std::string(available.message()));
  return refusal;
}

FarmInventory FarmPlanner::TakeInventory() const {
  // A private farm and a Slurm pool start their workers only for a job, and from this machine.
  const std::vector<v1::Worker> workers = queue_.HasWorkers() ? queue_.Workers() : std::vector<v1::Worker>();
  FarmInventory inventory{.has_micromamba = workers.empty() && !FindProgram("micromamba").empty()};
  for (const v1::Worker& worker : workers) {
    inventory.has_micromamba |= absl::c_linear_search(worker.origins(), "conda");
    absl::c_copy(worker.folder(), std::back_inserter(inventory.supplied));
  }
  for (const v1::StoredLayer& stored : layers_.List()) {
    if (!stored.from_folder() || stored.sha256().empty()) continue;
    v1::Layer& copy = inventory.supplied.emplace_back();
    copy.set_part(stored.part());
    copy.set_version(stored.version());
    copy.set_cuda(stored.cuda());
  }
  return inventory;
}

absl::StatusOr<v1::PlanResponse> FarmPlanner::Resolve(const v1::Request& request, TreeDigester digest_tree,
                                                      PlanDetail detail) const {
  // Listing a large farm's workers costs more than a plan, and most plans have no need of it.
  ASSIGN_OR_RETURN(v1::PlanResponse plan, ResolveRequest(request, catalog_, digest_tree, detail));
  if (!MayDependOnInventory(plan)) return plan;
  const FarmInventory inventory = TakeInventory();
  if (inventory.has_micromamba && inventory.supplied.empty()) return plan;
  return ResolveWithInventory(inventory, request, catalog_, digest_tree, detail);
}

}  // namespace wheelfarm
