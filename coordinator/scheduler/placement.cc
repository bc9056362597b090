#include "coordinator/scheduler/placement.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <map>
#include <tuple>

#include "common/spec/capability.h"
#include "coordinator/scheduler/fit.h"

namespace wheelfarm {
namespace {

constexpr std::size_t kMostNamed = 3;

// How many of the spec's capabilities have a GPU on the machine that runs them.
int64_t MatchingCaps(const v1::Spec& spec, const v1::Machine& machine) {
  return absl::c_count_if(spec.caps(), [&](const std::string& name) {
    const std::optional<Capability> code = Capability::Parse(name);
    return absl::c_any_of(machine.gpus(), [&](const v1::Gpu& gpu) {
      const std::optional<Capability> capability = Capability::Parse(gpu.capability());
      return code && capability && code->RunsOn(*capability);
    });
  });
}

// Greater is better.
auto Preference(const v1::Job& job, const v1::Worker& worker) {
  const bool has_not_failed_it = absl::c_none_of(job.attempts(), [&](const v1::Attempt& attempt) {
    return attempt.worker_name() == worker.name() && attempt.state() != v1::Attempt::HANDED_BACK;
  });
  // A worker without GPUs comes next, to keep the others free for the jobs that can use them.
  return std::tuple(has_not_failed_it, MatchingCaps(job.spec(), worker.machine()), worker.machine().gpus().empty(),
                    worker.machine().cores());
}

std::string SomeOf(std::vector<std::string> items, absl::string_view separator) {
  if (items.size() <= kMostNamed) return absl::StrJoin(items, separator);
  const std::size_t others = items.size() - kMostNamed;
  items.resize(kMostNamed);
  return absl::StrCat(absl::StrJoin(items, separator), separator, "and ", others, " more");
}

}  // namespace

std::vector<Placement> PlaceJobs(const std::vector<const v1::Job*>& waiting,
                                 const std::vector<const v1::Worker*>& workers) {
  std::vector<const v1::Worker*> free;
  absl::c_copy_if(workers, std::back_inserter(free),
                  [](const v1::Worker* w) { return w->online() && w->job_id() == 0; });
  std::vector<Placement> placements;
  for (const v1::Job* job : waiting) {
    if (free.empty()) break;
    Placement best{job, nullptr, nullptr};
    for (const v1::Worker* worker : free) {
      if (best.worker != nullptr && Preference(*job, *worker) <= Preference(*job, *best.worker)) continue;
      if (const Fit fit = FitOf(*job, *worker); fit.toolchain != nullptr) best = {job, worker, fit.toolchain};
    }
    if (best.worker == nullptr) continue;
    placements.push_back(best);
    std::erase(free, best.worker);
  }
  return placements;
}

Wait ExplainWait(const v1::Job& job, const std::vector<const v1::Worker*>& workers) {
  std::vector<std::string> able;
  std::map<std::string, std::vector<std::string>> names_by_obstacle;
  for (const v1::Worker* worker : workers) {
    if (!worker->online()) continue;
    const Fit fit = FitOf(job, *worker);
    (fit.toolchain != nullptr ? able : names_by_obstacle[fit.obstacle]).push_back(worker->name());
  }
  if (!able.empty()) return {"every worker that can take it is busy (" + SomeOf(able, ", ") + ")"};
  if (names_by_obstacle.empty()) return {"no worker is connected; start wheelfarm-worker"};
  std::vector<std::string> obstacles;
  obstacles.reserve(names_by_obstacle.size());
  for (const auto& [obstacle, names] : names_by_obstacle)
    obstacles.push_back(absl::StrCat("on ", SomeOf(names, ", "), ", ", obstacle));
  return {absl::StrCat("no connected worker can take it: ", SomeOf(obstacles, "; "),
                       "; change the request, or give a worker what it lacks"),
          /*blocked=*/true};
}

}  // namespace wheelfarm
