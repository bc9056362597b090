#include "coordinator/scheduler/placement.h"

#include <absl/algorithm/container.h>
#include <absl/container/flat_hash_map.h>

#include "coordinator/scheduler/fair_share_queue.h"
#include "coordinator/scheduler/requirements.h"
#include "coordinator/scheduler/scoring.h"

namespace wheelfarm {
namespace {

// Workers of one kind differ in little but what is on their disks, which is not worth comparing a thousand for.
constexpr std::size_t kMaxCompared = 128;
constexpr int kMaxTimesOvertaken = 3;

class Placer {
 public:
  explicit Placer(const SchedulerView& view)
      : view_(view), inventory_(view.fits.inventory()), preparing_(inventory_.preparing) {
    for (const WorkersByClass::value_type& workers : view.index.open) {
      Group& group = open_.emplace_back(Group{&workers});
      for (const v1::Worker* worker : workers.second) group.slots.push_back({worker, Load::Of(*worker)});
    }
  }

  std::vector<Placement> Run() {
    const std::vector<ActiveJob*> waiting = view_.jobs.Waiting();
    for (ActiveJob* active : waiting) {
      if (!active->reserved_worker_id.empty()) TakeUpKeep(*active);
    }
    FairShareQueue job_template(waiting, view_.jobs.usage_by_user(), view_.policy, view_.now);
    while (!open_.empty()) {
      ActiveJob* active = job_template.Next();
      if (active == nullptr) break;
      if (active->retry_time > view_.now) continue;
      if (Place(*active)) {
        job_template.RecordStart();
      } else if (!active->reserved_worker_id.empty() || (!keepers_.contains(job_template.user()) && Reserve(*active))) {
        Keep(*active).is_binding = true;
      }
    }
    return std::move(placements_);
  }

 private:
  struct Slot {
    const v1::Worker* worker;
    Load load;
  };
  struct Group {
    const WorkersByClass::value_type* kind;
    std::vector<Slot> slots;
  };
  struct Reservation {
    ActiveJob* holder = nullptr;
    bool is_binding = false;
  };

  // Null if no worker of the kind can start on it now.
  const Feasibility* UsableFit(const ActiveJob& active, const WorkersByClass::value_type& kind) const {
    const Feasibility& fit = view_.fits.Of(active.job, active.kind, kind);
    return fit.is_possible() && AwaitedLayer(fit, inventory_, preparing_) == nullptr ? &fit : nullptr;
  }

  bool Place(ActiveJob& active) {
    const v1::Job& job = active.job;
    if (active.reserved_worker_id.empty() && without_room_.contains(active.kind)) return false;
    bool has_own_obstacle = false;
    Slot* slot = nullptr;
    std::optional<Candidate> best;
    WorkerScore best_score;
    for (Group& group : open_) {
      const Feasibility* fit = UsableFit(active, *group.kind);
      std::size_t compared = 0;
      for (auto able = group.slots.begin(); fit != nullptr && able != group.slots.end(); ++able) {
        const v1::Worker& worker = *able->worker;
        std::optional<v1::Share> share = RoomFor(job, worker, able->load);
        if (!share || !DiskObstacle(job, worker).empty() || IsKeptFrom(active, worker)) continue;
        if (IsStillStopping(job, worker) || IsLeftOut(job, worker, view_)) {
          has_own_obstacle = true;
          continue;
        }
        const Candidate candidate{&worker, fit, *std::move(share)};
        const WorkerScore merit = ScoreWorker(job, candidate, inventory_);
        if (!best || merit > best_score || (merit == best_score && ByName()(&worker, best->worker)))
          std::tie(slot, best, best_score) = std::tuple(&*able, candidate, merit);
        if (++compared >= kMaxCompared / open_.size()) break;
      }
    }
    if (best) Start(active, *best, *slot);
    // What one job of a kind did not find, the next will not.
    if (!best && !has_own_obstacle) without_room_.insert(active.kind);
    return best.has_value();
  }

  void Start(ActiveJob& active, const Candidate& best, Slot& slot) {
    const v1::Job& job = active.job;
    placements_.push_back({&job, best.worker, *MatchToolchain(job, *best.worker, inventory_).supply, best.share});
    for (const Feasibility::Layer& layer : best.fit->layers) preparing_.emplace(layer.key, job.id());
    if (keeps_.erase(std::exchange(active.reserved_worker_id, "")) > 0) without_room_.clear();
    if (const auto keep = keeps_.find(best.worker->id()); keep != keeps_.end() && !EndsInTime(job, *best.worker))
      ++keep->second.holder->times_overtaken;
    slot.load.Add(best.share);
    for (Group& group : open_)
      std::erase_if(group.slots, [](const Slot& each) { return !each.load.LeavesACore(*each.worker); });
    std::erase_if(open_, [](const Group& group) { return group.slots.empty(); });
  }

  bool IsKeptFrom(const ActiveJob& active, const v1::Worker& worker) const {
    const auto keep = keeps_.find(worker.id());
    if (keep == keeps_.end() || keep->second.holder == &active) return false;
    const bool binds = keep->second.is_binding || keep->second.holder->times_overtaken >= kMaxTimesOvertaken;
    return binds && !EndsInTime(active.job, worker);
  }

  bool EndsInTime(const v1::Job& job, const v1::Worker& worker) const {
    const absl::Time clear_time = ClearTime(worker);
    return clear_time != absl::InfiniteFuture() && view_.now + view_.durations.Usual(job) <= clear_time;
  }

  // By the usual times alone, so that jobs which run late cannot put it off for ever.
  absl::Time ClearTime(const v1::Worker& worker) const {
    absl::Time time = absl::InfinitePast();
    for (const ActiveJob* running : view_.jobs.On(worker.id()))
      time = std::max(time, FromTimestamp(running->attempt().start_time()) + view_.durations.Usual(running->job));
    return time;
  }

  Reservation& Keep(ActiveJob& active) {
    for (const v1::Asker* asker : AskersOf(active.job)) keepers_.insert(asker->user());
    return keeps_[active.reserved_worker_id] = {&active};
  }

  // Visits the available workers that would take the job if they had room.
  void ForEachAble(const ActiveJob& active, absl::FunctionRef<bool(const v1::Worker&)> is_of_interest,
                   absl::FunctionRef<void(const v1::Worker&)> visit) const {
    for (const WorkersByClass::value_type& kind : view_.index.available) {
      if (UsableFit(active, kind) == nullptr) continue;
      for (const v1::Worker* worker : kind.second) {
        if (is_of_interest(*worker) && DiskObstacle(active.job, *worker).empty() &&
            !IsLeftOut(active.job, *worker, view_))
          visit(*worker);
      }
    }
  }

  // From an earlier round, unless the worker would now stand idle for it.
  void TakeUpKeep(ActiveJob& active) {
    bool is_of_use = false;
    const auto is_it = [&](const v1::Worker& worker) { return worker.id() == active.reserved_worker_id; };
    ForEachAble(active, is_it,
                [&](const v1::Worker&) { is_of_use = !IsOverQuota(active.job, view_.jobs, view_.policy); });
    if (is_of_use) {
      Keep(active);
    } else {
      active.reserved_worker_id.clear();
    }
  }

  // The one that should be clear first, or else has least to clear.
  bool Reserve(ActiveJob& active) {
    if (without_hope_.contains(active.kind)) return false;
    std::optional<std::pair<absl::Time, int64_t>> shortest_wait;
    const auto is_free = [&](const v1::Worker& worker) { return !keeps_.contains(worker.id()); };
    ForEachAble(active, is_free, [&](const v1::Worker& worker) {
      const std::pair wait(ClearTime(worker), Load::Of(worker).cores);
      if (!shortest_wait || wait < *shortest_wait)
        std::tie(shortest_wait, active.reserved_worker_id) = std::pair(wait, worker.id());
    });
    if (!shortest_wait) without_hope_.insert(active.kind);
    return shortest_wait.has_value();
  }

  const SchedulerView& view_;
  const LayerInventory& inventory_;
  std::map<std::string, int64_t> preparing_;
  std::vector<Group> open_;
  absl::flat_hash_set<Kind> without_room_;
  absl::flat_hash_set<Kind> without_hope_;
  // By the worker's id, and the users whose jobs they are kept for.
  absl::flat_hash_map<std::string, Reservation> keeps_;
  absl::flat_hash_set<std::string> keepers_;
  std::vector<Placement> placements_;
};

}  // namespace

std::vector<Placement> PlaceJobs(const SchedulerView& view) {
  const bool is_any_waiting = view.jobs.size() > view.jobs.running_count();
  return is_any_waiting && !view.index.open.empty() ? Placer(view).Run() : std::vector<Placement>();
}

bool MayStartNow(const ActiveJob& active, const SchedulerView& view) {
  const LayerInventory& inventory = view.fits.inventory();
  return absl::c_any_of(view.index.open, [&](const WorkersByClass::value_type& workers) {
    const Feasibility& fit = view.fits.Of(active.job, active.kind, workers);
    return fit.is_possible() && AwaitedLayer(fit, inventory, inventory.preparing) == nullptr &&
           absl::c_any_of(workers.second, [&](const v1::Worker* worker) {
             return RoomFor(active.job, *worker, Load::Of(*worker)).has_value();
           });
  });
}

bool SomeWorkerFits(const v1::Job& job, const WorkersByClass& crew, FeasibilityCache& fits,
                    absl::FunctionRef<bool(const v1::Worker&)> is_eligible) {
  const Kind kind = ClassOf(job);
  return absl::c_any_of(crew, [&](const WorkersByClass::value_type& workers) {
    return fits.Of(job, kind, workers).is_possible() && absl::c_any_of(workers.second, [&](const v1::Worker* worker) {
             return is_eligible(*worker) && DiskObstacle(job, *worker).empty();
           });
  });
}

bool IsLeftOut(const v1::Job& job, const v1::Worker& worker, const SchedulerView& view) {
  const auto is_trusted = [&](const v1::Worker& other) { return !IsSuspect(job, other); };
  return !is_trusted(worker) && SomeWorkerFits(job, view.index.available, view.fits, is_trusted);
}

const Feasibility::Layer* AwaitedLayer(const Feasibility& fit, const LayerInventory& inventory,
                                       const std::map<std::string, int64_t>& preparing) {
  for (const Feasibility::Layer& layer : fit.layers) {
    if (preparing.contains(layer.key) && !inventory.stored.contains(layer.key)) return &layer;
  }
  return nullptr;
}

}  // namespace wheelfarm
