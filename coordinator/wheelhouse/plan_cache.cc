#include "coordinator/wheelhouse/plan_cache.h"

#include <absl/strings/str_cat.h>

#include <set>

#include "common/base/text.h"
#include "common/spec/identity.h"
#include "common/spec/tree_archive.h"

namespace wheelfarm {

std::string PlanCache::Conditions(const std::vector<Column>& columns) const {
  std::string text = absl::StrCat(absl::ToUnixSeconds(SteadyNow()) / 3600);
  for (const auto& [worker_class, features] : queue_.CpuFeaturesByWorkerClass())
    absl::StrAppend(&text, " ", worker_class);
  std::set<fs::path> trees;
  for (const Column& column : columns) {
    if (const fs::path& tree = column.project->tree; !tree.empty() && trees.insert(tree).second)
      absl::StrAppend(&text, " ", DigestTree(tree).value_or(""));
  }
  return Sha256Hex(text);
}

std::shared_ptr<const CellPlan> PlanCache::Get(const LabMachine& machine, const Column& column,
                                               const std::string& conditions, bool accept_outdated) {
  const std::string key = absl::StrCat(column.title, "\n", machine.profile_key);
  {
    const MutexLock lock(mutex_);
    const auto found = plans_.find(key);
    if (found != plans_.end() && (accept_outdated || found->second->conditions == conditions)) return found->second;
  }
  const auto plan = std::make_shared<CellPlan>(MakePlan(machine, column));
  plan->conditions = conditions;
  const MutexLock lock(mutex_);
  return plans_[key] = plan;
}

void PlanCache::DropOutdated(const std::string& conditions) {
  const MutexLock lock(mutex_);
  absl::erase_if(plans_, [&](const auto& entry) { return entry.second->conditions != conditions; });
}

CellPlan PlanCache::MakePlan(const LabMachine& machine, const Column& column) const {
  CellPlan cell{.request = column.request, .knows_no_worker = queue_.CpuFeaturesByWorkerClass().empty()};
  // Like machines share the plan, so its messages must not name one of them.
  v1::Machine& profile = *cell.request.add_machines() = machine.record.profile();
  profile.set_name("the machine");
  const auto digest_tree = [](const fs::path& tree) { return DigestTree(tree); };
  const absl::StatusOr<v1::PlanResponse> plan =
      planner_.PlanAndComplete(cell.request, digest_tree, PlanDetail::kVerdict);
  const Release* series = column.project->FindRelease(cell.request.tf());
  cell.version =
      series != nullptr && VersionMatches(series->latest, cell.request.tf()) ? series->latest : cell.request.tf();
  if (plan.ok()) cell.official = plan->official();
  if (!plan.ok() || plan->verdict() == kRefuse) {
    cell.refusal = plan.ok() ? MakeBatchCell("", *plan).reasons() : PrintableLine(plan.status().message());
    return cell;
  }
  cell.spec = plan->spec();
  cell.version = cell.spec.version();
  cell.spec_id = SpecId(cell.spec);
  cell.family_id = FamilyId(cell.spec);
  return cell;
}

}  // namespace wheelfarm
