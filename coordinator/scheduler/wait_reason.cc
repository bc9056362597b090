#include "coordinator/scheduler/wait_reason.h"

#include <absl/algorithm/container.h>
#include <absl/container/flat_hash_map.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <queue>

#include "coordinator/scheduler/fair_share_queue.h"
#include "coordinator/scheduler/placement.h"
#include "coordinator/scheduler/requirements.h"

namespace wheelfarm {
namespace {

constexpr std::size_t kMaxNamed = 3;

std::string SomeOf(std::vector<std::string> items, std::size_t unnamed, absl::string_view separator) {
  absl::c_sort(items);
  unnamed += items.size() - std::min(items.size(), kMaxNamed);
  items.resize(std::min(items.size(), kMaxNamed));
  return absl::StrCat(absl::StrJoin(items, separator),
                      unnamed == 0 ? "" : absl::StrCat(separator, "and ", unnamed, " more"));
}

struct Names {
  std::string InWords() const { return SomeOf(named, unnamed, ", "); }

  std::vector<std::string> named;
  std::size_t unnamed = 0;
};

// Workers, by what keeps them from a job; the able ones are under "".
using NamesByObstacle = std::map<std::string, Names>;

std::string InWords(const NamesByObstacle& names_by_obstacle) {
  std::vector<std::string> obstacles;
  obstacles.reserve(names_by_obstacle.size());
  for (const auto& [obstacle, names] : names_by_obstacle)
    obstacles.push_back(absl::StrCat("on ", names.InWords(), ", ", obstacle));
  return SomeOf(obstacles, 0, "; ");
}

// Once a few are named, the rest of a kind are counted with them unseen. Only a lack of any able worker has to be sure.
void SortWorkers(const v1::Job& job, const Feasibility& fit, const WorkersByClass::mapped_type& workers,
                 const SchedulerView& view, NamesByObstacle& sorted) {
  const auto able = sorted.find("");
  Names* enough =
      fit.is_possible() && able != sorted.end() && able->second.named.size() >= kMaxNamed ? &able->second : nullptr;
  std::size_t unseen = workers.size();
  for (auto worker = workers.begin(); worker != workers.end() && enough == nullptr; ++worker) {
    std::vector<std::string> obstacles = fit.unmet_requirements;
    obstacles.insert(obstacles.end(), {DiskObstacle(job, **worker), fit.toolchain_obstacle,
                                       IsLeftOut(job, **worker, view) ? "it has failed there" : ""});
    std::erase(obstacles, "");
    Names& names = sorted[absl::StrJoin(obstacles, " and ")];
    names.named.push_back((*worker)->name());
    if (--unseen + kMaxNamed <= workers.size() && (!fit.is_possible() || obstacles.empty())) enough = &names;
  }
  if (enough != nullptr) enough->unnamed += unseen;
}

void AddNames(const WorkersByClass::mapped_type& workers, Names& names) {
  const std::size_t count = std::min(workers.size(), kMaxNamed);
  std::for_each_n(workers.begin(), count, [&](const v1::Worker* worker) { names.named.push_back(worker->name()); });
  names.unnamed += workers.size() - count;
}

Names AbsentAndAble(const ActiveJob& active, const SchedulerView& view) {
  Names names;
  for (const WorkersByClass::value_type& workers : view.index.absent) {
    if (view.fits.Of(active.job, active.kind, workers).is_possible()) AddNames(workers.second, names);
  }
  return names;
}

std::optional<std::string> WhyNotItsTurn(const ActiveJob& active, const SchedulerView& view) {
  if (active.retry_time > view.now) {
    return absl::StrCat("attempt ", active.job.attempts_size(), " did not work, and the next follows ",
                        absl::FormatDuration(active.retry_time - FromTimestamp(active.attempt().end_time())),
                        " after it");
  }
  if (!IsOverQuota(active.job, view.jobs, view.policy)) return std::nullopt;
  const std::string& user = AskersOf(active.job).front()->user();
  return absl::StrCat(user.empty() ? "the farm" : user, " has ", view.policy.running_per_user,
                      " running, which is the quota");
}

// When each place on the workers of one kind comes free.
using Places = std::priority_queue<absl::Time, std::vector<absl::Time>, std::greater<>>;

Places PlacesOn(const WorkersByClass::mapped_type& workers, const SchedulerView& view) {
  Places places;
  for (const v1::Worker* worker : workers) {
    const std::vector<ActiveJob*> running = view.jobs.On(worker->id());
    if (running.empty()) places.push(view.now);
    for (const ActiveJob* active : running) places.push(view.durations.ExpectedEnd(active->job, view.now));
  }
  return places;
}

}  // namespace

Wait ExplainWait(const ActiveJob& active, const SchedulerView& view) {
  const LayerInventory& inventory = view.fits.inventory();
  NamesByObstacle sorted;
  for (const WorkersByClass::value_type& workers : view.index.available) {
    const Feasibility& fit = view.fits.Of(active.job, active.kind, workers);
    if (const Feasibility::Layer* layer = AwaitedLayer(fit, inventory, inventory.preparing))
      return {absl::StrCat("job ", inventory.preparing.at(layer->key), " is preparing ", layer->title)};
    if (fit.is_possible()) SortWorkers(active.job, fit, workers.second, view, sorted);
  }
  if (sorted.contains("")) {
    if (std::optional<std::string> why = WhyNotItsTurn(active, view)) return {*std::move(why)};
    return {.reason = "every worker that can take it is busy (" + sorted[""].InWords() + ")",
            .wants_worker = true,
            .is_in_line = true};
  }
  for (const WorkersByClass* crew : {&view.index.available, &view.index.held}) {
    for (const WorkersByClass::value_type& workers : *crew) {
      const Feasibility& fit = view.fits.Of(active.job, active.kind, workers);
      if (crew == &view.index.held || !fit.is_possible()) SortWorkers(active.job, fit, workers.second, view, sorted);
    }
  }
  const bool wants_worker = !WhyNotItsTurn(active, view);
  if (sorted.contains("")) {
    return {"every worker that can take it is drained or set aside (" + sorted[""].InWords() + ")",
            "'wheelfarm workers' says why", wants_worker};
  }
  if (const Names absent = AbsentAndAble(active, view); !absent.named.empty()) {
    return {absl::StrCat(sorted.empty() ? "no worker is connected, and " : "",
                         "every worker that can take it is absent (", absent.InWords(), ")"),
            "start wheelfarm-worker there", wants_worker};
  }
  if (sorted.empty()) return {"no worker is connected", "start wheelfarm-worker", wants_worker};
  return {"no connected worker can take it: " + InWords(sorted), "change the request, or give a worker what it lacks",
          wants_worker, /*blocked=*/true};
}

std::optional<std::string> WhyNoToolchain(const ActiveJob& active, const SchedulerView& view) {
  const auto fit_of = [&](const WorkersByClass::value_type& workers) -> const Feasibility& {
    return view.fits.Of(active.job, active.kind, workers);
  };
  // A toolchain on a worker that cannot run the job is no help, unless the job is waiting for a larger machine anyway.
  const auto could_run = [&](const WorkersByClass::value_type& workers) {
    return fit_of(workers).unmet_requirements.empty();
  };
  const bool any_could = absl::c_any_of(view.index.all, could_run);
  const auto counts = [&](const WorkersByClass::value_type& workers) { return !any_could || could_run(workers); };
  for (const WorkersByClass::value_type& workers : view.index.all) {
    if (counts(workers) && fit_of(workers).toolchain_obstacle.empty()) return std::nullopt;
  }
  NamesByObstacle sorted;
  for (const WorkersByClass* crew : {&view.index.available, &view.index.held}) {
    for (const WorkersByClass::value_type& workers : *crew) {
      if (counts(workers)) AddNames(workers.second, sorted[fit_of(workers).toolchain_obstacle]);
    }
  }
  if (sorted.empty()) return std::nullopt;
  return "no worker has its toolchain or can get it: " + InWords(sorted);
}

void Forecast(const SchedulerView& view) {
  std::map<Kind, Places> places_by_kind;
  for (const auto& [kind, workers] : view.index.available) places_by_kind[kind] = PlacesOn(workers, view);
  absl::flat_hash_map<Kind, std::vector<Places*>> places_by_job_kind;
  Policy without_quota = view.policy;
  without_quota.running_per_user = 0;
  FairShareQueue job_template(view.jobs.Waiting(), view.jobs.usage_by_user(), without_quota, view.now);
  for (int position = 1; ActiveJob* active = job_template.Next(); ++position) {
    active->position = position;
    active->expected_start = absl::InfiniteFuture();
    const auto [able, is_new] = places_by_job_kind.try_emplace(active->kind);
    for (auto workers = view.index.available.begin(); is_new && workers != view.index.available.end(); ++workers) {
      if (view.fits.Of(active->job, active->kind, *workers).is_possible())
        able->second.push_back(&places_by_kind[workers->first]);
    }
    // With no worker at all, they will still take turns when one comes.
    if (!able->second.empty() || view.index.available.empty()) job_template.RecordStart();
    if (able->second.empty()) continue;
    Places& first =
        **absl::c_min_element(able->second, [](const Places* a, const Places* b) { return a->top() < b->top(); });
    active->expected_start = std::max(first.top(), active->retry_time);
    first.pop();
    first.push(active->expected_start + view.durations.Usual(active->job));
  }
}

}  // namespace wheelfarm
