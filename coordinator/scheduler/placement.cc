#include "coordinator/scheduler/placement.h"

#include <absl/algorithm/container.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <bit>
#include <map>
#include <tuple>

#include "common/machine/matching_gpus.h"
#include "common/machine/share.h"
#include "common/spec/identity.h"
#include "common/spec/toolchain_parts.h"
#include "coordinator/scheduler/fit.h"

namespace wheelfarm {
namespace {

constexpr std::size_t kMostNamed = 3;

// How many of the spec's capabilities have a GPU on the machine that runs them.
int64_t MatchingCaps(const v1::Spec& spec, const v1::Machine& machine) {
  return absl::c_count_if(spec.caps(), [&](const std::string& name) {
    return absl::c_any_of(machine.gpus(), [&](const v1::Gpu& gpu) { return RunsMachineCode(gpu, name); });
  });
}

// How much would have to be done before the job's own work starts.
struct Coldness {
  int from_folder = 0;
  int to_prepare = 0;
  int to_download = 0;
};

Coldness ColdnessOf(const Placement& placement, const Stock& stock) {
  const auto is_cold = [&](const std::string& sha256) {
    return absl::c_none_of(placement.worker->warm(),
                           [&](const std::string& start) { return absl::StartsWith(sha256, start); });
  };
  Coldness coldness{.to_download = static_cast<int>(absl::c_count_if(StoredInputs(placement.job->spec()), is_cold))};
  for (const v1::Layer& layer : placement.supply.layers()) {
    if (const auto stored = stock.stored.find(layer.key()); stored != stock.stored.end()) {
      coldness.to_download += is_cold(stored->second.sha256()) ? 1 : 0;
    } else {
      ++(!layer.origins().empty() && layer.origins(0).has_folder() ? coldness.from_folder : coldness.to_prepare);
    }
  }
  return coldness;
}

// Greater is better.
auto Preference(const Placement& placement, const Stock& stock) {
  const v1::Job& job = *placement.job;
  const v1::Worker& worker = *placement.worker;
  const bool has_not_failed_it = absl::c_none_of(job.attempts(), [&](const v1::Attempt& attempt) {
    return attempt.worker_name() == worker.name() && attempt.state() != v1::Attempt::HANDED_BACK;
  });
  const Coldness coldness = ColdnessOf(placement, stock);
  const auto compiles = static_cast<unsigned>(CompilesWithin(placement.share, job.needs()));
  // What an administrator supplies may be all that a lab can reach. A worker without GPUs keeps the others free for the
  // jobs that can use them. Twice the compiles save more time than a warm start does.
  return std::tuple(has_not_failed_it, coldness.from_folder, MatchingCaps(job.spec(), worker.machine()),
                    worker.machine().gpus().empty(), std::bit_width(compiles), -coldness.to_prepare,
                    -coldness.to_download, compiles, worker.machine().cores());
}

// A layer of the supply that another job is preparing, or null.
const v1::Layer* Awaited(const v1::Supply& supply, const Stock& stock,
                         const std::map<std::string, int64_t>& preparing) {
  for (const v1::Layer& layer : supply.layers()) {
    if (preparing.contains(layer.key()) && !stock.stored.contains(layer.key())) return &layer;
  }
  return nullptr;
}

std::vector<v1::Share> SharesOf(const v1::Worker& worker) { return {worker.shares().begin(), worker.shares().end()}; }

bool HasIdleCore(const v1::Worker& worker, const std::vector<v1::Share>& taken) {
  int cores = 0;
  for (const v1::Share& share : taken) cores += share.cores();
  return taken.empty() || cores < worker.machine().cores();
}

std::string SomeOf(std::vector<std::string> items, absl::string_view separator) {
  if (items.size() <= kMostNamed) return absl::StrJoin(items, separator);
  const std::size_t others = items.size() - kMostNamed;
  items.resize(kMostNamed);
  return absl::StrCat(absl::StrJoin(items, separator), separator, "and ", others, " more");
}

using NamesByObstacle = std::map<std::string, std::vector<std::string>>;

std::string InWords(const NamesByObstacle& names_by_obstacle) {
  std::vector<std::string> obstacles;
  obstacles.reserve(names_by_obstacle.size());
  for (const auto& [obstacle, names] : names_by_obstacle)
    obstacles.push_back(absl::StrCat("on ", SomeOf(names, ", "), ", ", obstacle));
  return SomeOf(obstacles, "; ");
}

}  // namespace

std::vector<Placement> PlaceJobs(const std::vector<const v1::Job*>& waiting,
                                 const std::vector<const v1::Worker*>& workers, const Stock& stock) {
  std::vector<std::pair<const v1::Worker*, std::vector<v1::Share>>> open;
  for (const v1::Worker* worker : workers) {
    if (worker->online()) open.emplace_back(worker, SharesOf(*worker));
  }
  std::map<std::string, int64_t> preparing = stock.preparing;
  std::vector<Placement> placements;
  const auto drop_full = [&] {
    std::erase_if(open, [](const auto& entry) { return !HasIdleCore(*entry.first, entry.second); });
  };
  drop_full();
  for (auto job = waiting.begin(); job != waiting.end() && !open.empty(); ++job) {
    std::optional<Placement> best;
    std::vector<v1::Share>* taken_on_best = nullptr;
    for (auto& [worker, taken] : open) {
      const std::optional<v1::Share> share = RoomFor(**job, *worker, taken);
      std::optional<v1::Supply> supply = share ? FitOf(**job, *worker, stock).supply : std::nullopt;
      if (!supply || Awaited(*supply, stock, preparing) != nullptr) continue;
      Placement placement{*job, worker, *std::move(supply), *share};
      if (best && Preference(placement, stock) <= Preference(*best, stock)) continue;
      best = std::move(placement);
      taken_on_best = &taken;
    }
    if (!best) continue;
    taken_on_best->push_back(best->share);
    for (const v1::Layer& layer : best->supply.layers()) preparing.emplace(layer.key(), (*job)->id());
    placements.push_back(*std::move(best));
    drop_full();
  }
  return placements;
}

Wait ExplainWait(const v1::Job& job, const std::vector<const v1::Worker*>& workers, const Stock& stock) {
  std::vector<std::string> able;
  NamesByObstacle names_by_obstacle;
  for (const v1::Worker* worker : workers) {
    if (!worker->online()) continue;
    const Outfit fit = FitOf(job, *worker, stock);
    if (const v1::Layer* layer = fit.supply ? Awaited(*fit.supply, stock, stock.preparing) : nullptr) {
      return {absl::StrCat("job ", stock.preparing.at(layer->key()), " is preparing ",
                           PartTitle(layer->part(), layer->version()))};
    }
    (fit.supply ? able : names_by_obstacle[fit.obstacle]).push_back(worker->name());
  }
  if (!able.empty()) return {"every worker that can take it is busy (" + SomeOf(able, ", ") + ")"};
  if (names_by_obstacle.empty()) return {"no worker is connected; start wheelfarm-worker"};
  return {absl::StrCat("no connected worker can take it: ", InWords(names_by_obstacle),
                       "; change the request, or give a worker what it lacks"),
          /*blocked=*/true};
}

std::optional<std::string> WhyNoToolchain(const v1::Job& job, const std::vector<const v1::Worker*>& workers,
                                          const Stock& stock) {
  NamesByObstacle names_by_obstacle;
  // A toolchain on a worker that cannot run the job is no help, unless the job is waiting for a larger machine anyway.
  const auto could_run = [&](const v1::Worker* worker) { return IsLargeEnough(job, *worker); };
  const bool any_could = absl::c_any_of(workers, could_run);
  for (const v1::Worker* worker : workers) {
    if (any_could && !could_run(worker)) continue;
    const Outfit outfit = OutfitOf(job, *worker, stock);
    if (outfit.supply) return std::nullopt;
    if (worker->online()) names_by_obstacle[outfit.obstacle].push_back(worker->name());
  }
  if (names_by_obstacle.empty()) return std::nullopt;
  return "no worker has its toolchain or can get it: " + InWords(names_by_obstacle);
}

}  // namespace wheelfarm
