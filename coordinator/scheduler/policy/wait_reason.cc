#include "coordinator/scheduler/policy/wait_reason.h"

#include <absl/algorithm/container.h>
#include <absl/container/flat_hash_map.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <queue>

#include "coordinator/scheduler/policy/fair_share_queue.h"
#include "coordinator/scheduler/policy/feasibility.h"
#include "coordinator/scheduler/policy/placement.h"

namespace wheelfarm {
namespace {

constexpr std::size_t kMaxNamed = 3;

std::string JoinFirstFew(std::vector<std::string> items, std::size_t unnamed, absl::string_view separator) {
  absl::c_sort(items);
  unnamed += items.size() - std::min(items.size(), kMaxNamed);
  items.resize(std::min(items.size(), kMaxNamed));
  return absl::StrCat(absl::StrJoin(items, separator),
                      unnamed == 0 ? "" : absl::StrCat(separator, "and ", unnamed, " more"));
}

struct WorkerNames {
  std::string ToString() const { return JoinFirstFew(named, unnamed, ", "); }

  std::vector<std::string> named;
  std::size_t unnamed = 0;
};

// Workers grouped by what stops them from taking a job. Those that can take it are under "".
using NamesByObstacle = std::map<std::string, WorkerNames>;

std::string FormatObstacles(const NamesByObstacle& names_by_obstacle) {
  std::vector<std::string> obstacles;
  obstacles.reserve(names_by_obstacle.size());
  for (const auto& [obstacle, names] : names_by_obstacle)
    obstacles.push_back(absl::StrCat("on ", names.ToString(), ", ", obstacle));
  return JoinFirstFew(obstacles, 0, "; ");
}

// Once a few workers of a class are named, the rest are counted with them unexamined. Only the conclusion that no
// worker can take the job has to be exact.
void GroupByObstacle(const v1::Job& job, const Feasibility& feasibility, const WorkersByClass::mapped_type& workers,
                     const SchedulerView& view, NamesByObstacle& groups) {
  const auto feasible = groups.find("");
  WorkerNames* full_group =
      feasibility.is_feasible() && feasible != groups.end() && feasible->second.named.size() >= kMaxNamed
          ? &feasible->second
          : nullptr;
  std::size_t unseen = workers.size();
  for (auto worker = workers.begin(); worker != workers.end() && full_group == nullptr; ++worker) {
    std::vector<std::string> obstacles = feasibility.unmet_requirements;
    obstacles.insert(obstacles.end(), {DiskObstacle(job, **worker), feasibility.toolchain_obstacle,
                                       IsExcluded(job, **worker, view) ? "it has failed there" : ""});
    std::erase(obstacles, "");
    WorkerNames& names = groups[absl::StrJoin(obstacles, " and ")];
    names.named.push_back((*worker)->name());
    if (--unseen + kMaxNamed <= workers.size() && (!feasibility.is_feasible() || obstacles.empty()))
      full_group = &names;
  }
  if (full_group != nullptr) full_group->unnamed += unseen;
}

void AddNames(const WorkersByClass::mapped_type& workers, WorkerNames& names) {
  const std::size_t count = std::min(workers.size(), kMaxNamed);
  std::for_each_n(workers.begin(), count, [&](const v1::Worker* worker) { names.named.push_back(worker->name()); });
  names.unnamed += workers.size() - count;
}

WorkerNames AbsentFeasibleWorkers(const ActiveJob& active, const SchedulerView& view) {
  WorkerNames names;
  for (const WorkersByClass::value_type& workers : view.index.absent) {
    if (view.feasibility.Of(active.job, active.equivalence_class, workers).is_feasible())
      AddNames(workers.second, names);
  }
  return names;
}

std::optional<std::string> WhyHeldBack(const ActiveJob& active, const SchedulerView& view) {
  if (active.retry_time > view.now) {
    return absl::StrCat("attempt ", active.job.attempts_size(), " did not work, and the next follows ",
                        absl::FormatDuration(active.retry_time - FromTimestamp(active.attempt().end_time())),
                        " after it");
  }
  if (!IsOverRunningQuota(active.job, view.jobs, view.policy)) return std::nullopt;
  const std::string& user = AskersOf(active.job).front()->user();
  return absl::StrCat(user.empty() ? "the farm" : user, " has ", view.policy.running_per_user,
                      " running, which is the quota");
}

// The times when the slots on the workers of one class become free.
using SlotTimes = std::priority_queue<absl::Time, std::vector<absl::Time>, std::greater<>>;

SlotTimes SlotTimesOf(const WorkersByClass::mapped_type& workers, const SchedulerView& view) {
  SlotTimes slots;
  for (const v1::Worker* worker : workers) {
    const std::vector<ActiveJob*> running = view.jobs.OnWorker(worker->id());
    if (running.empty()) slots.push(view.now);
    for (const ActiveJob* active : running) slots.push(view.durations.ExpectedEnd(active->job, view.now));
  }
  return slots;
}

}  // namespace

WaitReason ExplainWait(const ActiveJob& active, const SchedulerView& view) {
  const LayerInventory& inventory = view.feasibility.inventory();
  NamesByObstacle groups;
  for (const WorkersByClass::value_type& workers : view.index.available) {
    const Feasibility& feasibility = view.feasibility.Of(active.job, active.equivalence_class, workers);
    if (const Feasibility::Layer* layer = FindLayerInPreparation(feasibility, inventory, inventory.preparing))
      return {absl::StrCat("job ", inventory.preparing.at(layer->key), " is preparing ", layer->title)};
    if (feasibility.is_feasible()) GroupByObstacle(active.job, feasibility, workers.second, view, groups);
  }
  if (groups.contains("")) {
    if (std::optional<std::string> why = WhyHeldBack(active, view)) return {*std::move(why)};
    return {.reason = "every worker that can take it is busy (" + groups[""].ToString() + ")",
            .wants_worker = true,
            .is_queued = true};
  }
  for (const WorkersByClass* workers_by_class : {&view.index.available, &view.index.held}) {
    for (const WorkersByClass::value_type& workers : *workers_by_class) {
      const Feasibility& feasibility = view.feasibility.Of(active.job, active.equivalence_class, workers);
      if (workers_by_class == &view.index.held || !feasibility.is_feasible())
        GroupByObstacle(active.job, feasibility, workers.second, view, groups);
    }
  }
  const bool wants_worker = !WhyHeldBack(active, view);
  if (groups.contains("")) {
    return {"every worker that can take it is drained or set aside (" + groups[""].ToString() + ")",
            "'wheelfarm workers' says why", wants_worker};
  }
  if (const WorkerNames absent = AbsentFeasibleWorkers(active, view); !absent.named.empty()) {
    return {absl::StrCat(groups.empty() ? "no worker is connected, and " : "",
                         "every worker that can take it is absent (", absent.ToString(), ")"),
            "start wheelfarm-worker there", wants_worker};
  }
  if (groups.empty()) return {"no worker is connected", "start wheelfarm-worker", wants_worker};
  return {"no connected worker can take it: " + FormatObstacles(groups),
          "change the request, or give a worker what it lacks", wants_worker, /*blocked=*/true};
}

std::optional<std::string> WhyNoToolchain(const ActiveJob& active, const SchedulerView& view) {
  const auto feasibility_of = [&](const WorkersByClass::value_type& workers) -> const Feasibility& {
    return view.feasibility.Of(active.job, active.equivalence_class, workers);
  };
  // A toolchain on a worker that cannot run the job is no help, unless the job is waiting for a larger machine anyway.
  const auto could_run = [&](const WorkersByClass::value_type& workers) {
    return feasibility_of(workers).unmet_requirements.empty();
  };
  const bool any_could = absl::c_any_of(view.index.all, could_run);
  const auto counts = [&](const WorkersByClass::value_type& workers) { return !any_could || could_run(workers); };
  for (const WorkersByClass::value_type& workers : view.index.all) {
    if (counts(workers) && feasibility_of(workers).toolchain_obstacle.empty()) return std::nullopt;
  }
  NamesByObstacle groups;
  for (const WorkersByClass* workers_by_class : {&view.index.available, &view.index.held}) {
    for (const WorkersByClass::value_type& workers : *workers_by_class) {
      if (counts(workers)) AddNames(workers.second, groups[feasibility_of(workers).toolchain_obstacle]);
    }
  }
  if (groups.empty()) return std::nullopt;
  return "no worker has its toolchain or can get it: " + FormatObstacles(groups);
}

void Forecast(const SchedulerView& view) {
  std::map<EquivalenceClass, SlotTimes> slots_by_worker_class;
  for (const auto& [worker_class, workers] : view.index.available)
    slots_by_worker_class[worker_class] = SlotTimesOf(workers, view);
  absl::flat_hash_map<EquivalenceClass, std::vector<SlotTimes*>> slots_by_job_class;
  Policy without_quota = view.policy;
  without_quota.running_per_user = 0;
  FairShareQueue queue(view.jobs.Waiting(), view.jobs.usage_by_user(), without_quota, view.now);
  for (int position = 1; ActiveJob* active = queue.Next(); ++position) {
    active->position = position;
    active->expected_start = absl::InfiniteFuture();
    const auto [feasible, is_new] = slots_by_job_class.try_emplace(active->equivalence_class);
    for (auto workers = view.index.available.begin(); is_new && workers != view.index.available.end(); ++workers) {
      if (view.feasibility.Of(active->job, active->equivalence_class, *workers).is_feasible())
        feasible->second.push_back(&slots_by_worker_class[workers->first]);
    }
    // With no worker at all, users will still alternate when one comes.
    if (!feasible->second.empty() || view.index.available.empty()) queue.RecordStart();
    if (feasible->second.empty()) continue;
    SlotTimes& first = **absl::c_min_element(
        feasible->second, [](const SlotTimes* a, const SlotTimes* b) { return a->top() < b->top(); });
    active->expected_start = std::max(first.top(), active->retry_time);
    first.pop();
    first.push(active->expected_start + view.durations.Estimate(active->job));
  }
}

}  // namespace wheelfarm
