#include "coordinator/submit/farm_plan.h"

#include <absl/algorithm/container.h>

#include "common/base/process.h"
#include "common/base/status.h"
#include "common/resolver/farm_inventory.h"
#include "common/spec/identity.h"
#include "common/spec/toolchain_parts.h"
#include "coordinator/db/wheel_records.h"
#include "coordinator/scheduler/wheel_reuse.h"

namespace wheelfarm {
namespace {

FarmInventory HoldingsOf(const Services& farm) {
  // A private farm and a Slurm pool start their workers only for a job, and from this machine.
  const std::vector<v1::Worker> workers =
      farm.scheduler.HasWorkers() ? farm.scheduler.Workers() : std::vector<v1::Worker>();
  FarmInventory holdings{.has_micromamba = workers.empty() && !FindProgram("micromamba").empty()};
  for (const v1::Worker& worker : workers) {
    holdings.has_micromamba |= absl::c_linear_search(worker.origins(), "conda");
    absl::c_copy(worker.folder(), std::back_inserter(holdings.supplied));
  }
  for (const v1::StoredLayer& stored : farm.layers.List()) {
    if (!stored.from_folder() || stored.sha256().empty()) continue;
    v1::Layer& copy = holdings.supplied.emplace_back();
    copy.set_part(stored.part());
    copy.set_version(stored.version());
    copy.set_cuda(stored.cuda());
  }
  return holdings;
}

bool MayDependOnHoldings(const v1::PlanResponse& plan) {
  const v1::Supply& supply = plan.needs().supply();
  return plan.verdict() == kRefuse ||
         (FindLayer(supply, "root") != nullptr && absl::c_any_of(supply.layers(), NeedsMicromamba));
}

absl::StatusOr<v1::PlanResponse> AssessWithHoldings(const Services& farm, const v1::Request& request,
                                                    TreeDigester digest_tree, PlanDetail detail) {
  // Listing a large farm's workers costs more than a plan, and most plans have no need of it.
  ASSIGN_OR_RETURN(v1::PlanResponse plan, ResolveRequest(request, farm.catalog, digest_tree, detail));
  if (!MayDependOnHoldings(plan)) return plan;
  const FarmInventory holdings = HoldingsOf(farm);
  if (holdings.has_micromamba && holdings.supplied.empty()) return plan;
  return ResolveWithInventory(holdings, request, farm.catalog, digest_tree, detail);
}

}  // namespace

absl::StatusOr<v1::PlanResponse> ResolveOnFarm(const Services& farm, const v1::Request& request,
                                               TreeDigester digest_tree, PlanDetail detail) {
  ASSIGN_OR_RETURN(v1::PlanResponse plan, AssessWithHoldings(farm, request, digest_tree, detail));
  if (plan.verdict() == kRefuse) return plan;
  if (!farm.scheduler.HasWorkers()) WarnOfPartsToSupply(farm.catalog, plan);
  JobTemplate job_template{plan.spec(), SpecId(plan.spec()), "", plan.needs()};
  const absl::Status can_come = farm.scheduler.CheckToolchainAvailable(job_template);
  if (can_come.ok()) return plan;
  job_template.SetRequest(request, farm.catalog);
  ASSIGN_OR_RETURN(const std::vector<v1::Wheel> family, WheelsOfFamily(farm.database, FamilyId(job_template.spec)));
  if (FindCoveringWheel(job_template, family) != nullptr) return plan;
  v1::PlanResponse refusal;
  refusal.set_verdict(kRefuse);
  *refusal.mutable_notes() = plan.notes();
  v1::Finding& conflict = *refusal.add_conflicts();
  conflict.set_flag("toolchain");
  conflict.set_message(std::string(can_come.message()));
  return refusal;
}

}  // namespace wheelfarm
