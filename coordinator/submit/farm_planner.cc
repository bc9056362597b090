#include "coordinator/submit/farm_planner.h"

#include <absl/algorithm/container.h>

#include "common/base/process.h"
#include "common/base/status.h"
#include "common/catalog/parts.h"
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

}  // namespace

absl::StatusOr<v1::PlanResponse> FarmPlanner::Plan(const v1::Request& request, PlanDetail detail) const {
  const auto digest_tree = [](const fs::path& tree) { return DigestTree(tree); };
  return Plan(request, digest_tree, detail);
}

absl::StatusOr<v1::PlanResponse> FarmPlanner::Plan(const v1::Request& request, TreeDigester digest_tree,
                                                   PlanDetail detail) const {
  ASSIGN_OR_RETURN(v1::PlanResponse plan, Resolve(request, digest_tree, detail));
  if (plan.verdict() == kRefuse) return plan;
  if (!queue_.HasWorkers()) AddSupplyWarnings(catalog_, plan);
  JobTemplate job_template{plan.spec(), SpecId(plan.spec()), "", plan.needs()};
  const absl::Status available = queue_.CheckToolchainAvailable(job_template);
  if (available.ok()) return plan;
  job_template.SetRequest(request, catalog_);
  ASSIGN_OR_RETURN(const std::vector<v1::Wheel> family, WheelsOfFamily(database_, FamilyId(job_template.spec)));
  if (FindCoveringWheel(job_template, family) != nullptr) return plan;
  v1::PlanResponse refusal;
  refusal.set_verdict(kRefuse);
  *refusal.mutable_notes() = plan.notes();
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
