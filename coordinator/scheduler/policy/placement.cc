#include "coordinator/scheduler/policy/placement.h"

#include <absl/algorithm/container.h>
#include <absl/container/flat_hash_map.h>
#include <absl/strings/match.h>

#include <bit>

#include "common/spec/identity.h"
#include "common/spec/resources.h"
#include "coordinator/scheduler/policy/fair_share_queue.h"
#include "coordinator/scheduler/policy/feasibility.h"

namespace wheelfarm {
namespace {

struct PlacementOption {
  const v1::Worker* worker;
  const Feasibility* feasibility;
  v1::Share share;
};

// The members are compared in order, and greater is better.
struct WorkerScore {
  // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 takes the generated comparisons with 0 for pointers.
  auto operator<=>(const WorkerScore&) const = default;

  bool is_untried = false;
  // What an administrator supplies may be all that a lab can reach.
  int layers_from_folder = 0;
  int64_t matching_capabilities = 0;
  // This leaves the workers with GPUs free for the jobs that can use them.
  bool has_no_gpu = false;
  // Twice the parallel compiles save more time than a warm start does.
  unsigned log2_compiles = 0;
  int minus_layers_to_prepare = 0;
  int minus_downloads = 0;
  unsigned compiles = 0;
  int cores = 0;
};

// Counts the spec's capabilities that a GPU of the machine runs.
int64_t MatchingCaps(const v1::Spec& spec, const v1::Machine& machine) {
  return absl::c_count_if(spec.caps(), [&](const std::string& name) {
    return absl::c_any_of(machine.gpus(), [&](const v1::Gpu& gpu) { return RunsMachineCode(gpu, name); });
  });
}

// What a worker would have to do before the job's own work starts.
struct SetupCost {
  int from_folder = 0;
  int to_prepare = 0;
  int to_download = 0;
};

SetupCost SetupCostOf(const v1::Job& job, const PlacementOption& option, const LayerInventory& inventory) {
  const auto is_missing = [&](const std::string& sha256) {
    return absl::c_none_of(option.worker->warm(),
                           [&](const std::string& start) { return absl::StartsWith(sha256, start); });
  };
  SetupCost setup{.to_download = static_cast<int>(absl::c_count_if(StoredInputs(job.spec()), is_missing))};
  for (const Feasibility::Layer& layer : option.feasibility->layers) {
    if (const auto stored = inventory.stored.find(layer.key); stored != inventory.stored.end()) {
      setup.to_download += is_missing(stored->second.sha256()) ? 1 : 0;
    } else {
      ++(layer.from_folder ? setup.from_folder : setup.to_prepare);
    }
  }
  return setup;
}

bool HasFailed(const v1::Worker& worker, const v1::Job& job) {
  return absl::c_any_of(job.attempts(), [&](const v1::Attempt& attempt) {
    return attempt.worker_name() == worker.name() && attempt.state() != v1::Attempt::HANDED_BACK;
  });
}

WorkerScore ScoreWorker(const v1::Job& job, const PlacementOption& option, const LayerInventory& inventory) {
  const v1::Machine& machine = option.worker->machine();
  const SetupCost setup = SetupCostOf(job, option, inventory);
  const auto compiles = static_cast<unsigned>(MaxParallelCompiles(option.share, job.needs()));
  return {.is_untried = !HasFailed(*option.worker, job),
          .layers_from_folder = setup.from_folder,
          .matching_capabilities = MatchingCaps(job.spec(), machine),
          .has_no_gpu = machine.gpus().empty(),
          .log2_compiles = static_cast<unsigned>(std::bit_width(compiles)),
          .minus_layers_to_prepare = -setup.to_prepare,
          .minus_downloads = -setup.to_download,
          .compiles = compiles,
          .cores = machine.cores()};
}

// Workers of one class differ in little but what is on their disks, so comparing a thousand is not worth the time.
constexpr std::size_t kMaxCompared = 128;
constexpr int kMaxTimesOvertaken = 3;

// One round of placement.
class Placer {
 public:
  explicit Placer(const SchedulerView& view)
      : view_(view), inventory_(view.feasibility.inventory()), preparing_(inventory_.preparing) {
    for (const WorkersByClass::value_type& workers : view.index.open) {
      Group& group = open_.emplace_back(Group{&workers});
      for (const v1::Worker* worker : workers.second) group.slots.push_back({worker, WorkerLoad::Of(*worker)});
    }
  }

  std::vector<Placement> Run() {
    const std::vector<ActiveJob*> waiting = view_.jobs.Waiting();
    for (ActiveJob* active : waiting) {
      if (!active->reserved_worker_id.empty()) RenewReservation(*active);
    }
    FairShareQueue queue(waiting, view_.jobs.usage_by_user(), view_.policy, view_.now);
    while (!open_.empty()) {
      ActiveJob* active = queue.Next();
      if (active == nullptr) break;
      if (active->retry_time > view_.now) continue;
      if (Place(*active)) {
        queue.RecordStart();
      } else if (!active->reserved_worker_id.empty() ||
                 (!users_with_reservation_.contains(queue.user()) && Reserve(*active))) {
        AddReservation(*active).is_binding = true;
      }
    }
    return std::move(placements_);
  }

 private:
  struct Slot {
    const v1::Worker* worker;
    WorkerLoad load;
  };
  struct Group {
    const WorkersByClass::value_type* workers;
    std::vector<Slot> slots;
  };
  struct Reservation {
    ActiveJob* job = nullptr;
    bool is_binding = false;
  };

  // Returns null if no worker of the class can start the job now.
  const Feasibility* FeasibilityNow(const ActiveJob& active, const WorkersByClass::value_type& workers) const {
    const Feasibility& feasibility = view_.feasibility.Of(active.job, active.equivalence_class, workers);
    return feasibility.is_feasible() && FindLayerInPreparation(feasibility, inventory_, preparing_) == nullptr
               ? &feasibility
               : nullptr;
  }

  bool Place(ActiveJob& active) {
    const v1::Job& job = active.job;
    if (active.reserved_worker_id.empty() && classes_without_capacity_.contains(active.equivalence_class)) return false;
    bool has_own_obstacle = false;
    Slot* slot = nullptr;
    std::optional<PlacementOption> best;
    WorkerScore best_score;
    for (Group& group : open_) {
      const Feasibility* feasibility = FeasibilityNow(active, *group.workers);
      std::size_t compared = 0;
      for (auto each_slot = group.slots.begin(); feasibility != nullptr && each_slot != group.slots.end();
           ++each_slot) {
        const v1::Worker& worker = *each_slot->worker;
        std::optional<v1::Share> share = AvailableShare(job, worker, each_slot->load);
        if (!share || !DiskObstacle(job, worker).empty() || IsReservedForAnother(active, worker)) continue;
        if (IsStillStopping(job, worker) || IsExcluded(job, worker, view_)) {
          has_own_obstacle = true;
          continue;
        }
        const PlacementOption option{&worker, feasibility, *std::move(share)};
        const WorkerScore score = ScoreWorker(job, option, inventory_);
        if (!best || score > best_score || (score == best_score && ByName()(&worker, best->worker)))
          std::tie(slot, best, best_score) = std::tuple(&*each_slot, option, score);
        if (++compared >= kMaxCompared / open_.size()) break;
      }
    }
    if (best) Start(active, *best, *slot);
    // If one job of a class found no capacity, neither will the next.
    if (!best && !has_own_obstacle) classes_without_capacity_.insert(active.equivalence_class);
    return best.has_value();
  }

  void Start(ActiveJob& active, const PlacementOption& best, Slot& slot) {
    const v1::Job& job = active.job;
    placements_.push_back({&job, best.worker, *MatchToolchain(job, *best.worker, inventory_).supply, best.share});
    for (const Feasibility::Layer& layer : best.feasibility->layers) preparing_.emplace(layer.key, job.id());
    if (reservations_.erase(std::exchange(active.reserved_worker_id, "")) > 0) classes_without_capacity_.clear();
    if (const auto reservation = reservations_.find(best.worker->id());
        reservation != reservations_.end() && !EndsInTime(job, *best.worker))
      ++reservation->second.job->times_overtaken;
    slot.load.Add(best.share);
    for (Group& group : open_)
      std::erase_if(group.slots, [](const Slot& each) { return !each.load.HasIdleCore(*each.worker); });
    std::erase_if(open_, [](const Group& group) { return group.slots.empty(); });
  }

  bool IsReservedForAnother(const ActiveJob& active, const v1::Worker& worker) const {
    const auto reservation = reservations_.find(worker.id());
    if (reservation == reservations_.end() || reservation->second.job == &active) return false;
    const bool binds = reservation->second.is_binding || reservation->second.job->times_overtaken >= kMaxTimesOvertaken;
    return binds && !EndsInTime(active.job, worker);
  }

  bool EndsInTime(const v1::Job& job, const v1::Worker& worker) const {
    const absl::Time idle_time = IdleTime(worker);
    return idle_time != absl::InfiniteFuture() && view_.now + view_.durations.Estimate(job) <= idle_time;
  }

  // Returns when the worker's jobs should have ended. It uses only the estimates, so that late jobs cannot postpone it
  // for ever.
  absl::Time IdleTime(const v1::Worker& worker) const {
    absl::Time time = absl::InfinitePast();
    for (const ActiveJob* running : view_.jobs.OnWorker(worker.id()))
      time = std::max(time, FromTimestamp(running->attempt().start_time()) + view_.durations.Estimate(running->job));
    return time;
  }

  Reservation& AddReservation(ActiveJob& active) {
    for (const v1::Asker* asker : AskersOf(active.job)) users_with_reservation_.insert(asker->user());
    return reservations_[active.reserved_worker_id] = {&active};
  }

  // Visits the available workers that would take the job if they had the capacity.
  void ForEachFeasibleWorker(const ActiveJob& active, absl::FunctionRef<bool(const v1::Worker&)> filter,
                             absl::FunctionRef<void(const v1::Worker&)> visit) const {
    for (const WorkersByClass::value_type& workers : view_.index.available) {
      if (FeasibilityNow(active, workers) == nullptr) continue;
      for (const v1::Worker* worker : workers.second) {
        if (filter(*worker) && DiskObstacle(active.job, *worker).empty() && !IsExcluded(active.job, *worker, view_))
          visit(*worker);
      }
    }
  }

  // Carries over a reservation from an earlier round, unless the worker would now stand idle for it.
  void RenewReservation(ActiveJob& active) {
    bool is_useful = false;
    const auto is_reserved = [&](const v1::Worker& worker) { return worker.id() == active.reserved_worker_id; };
    ForEachFeasibleWorker(active, is_reserved, [&](const v1::Worker&) {
      is_useful = !IsOverRunningQuota(active.job, view_.jobs, view_.policy);
    });
    if (is_useful) {
      AddReservation(active);
    } else {
      active.reserved_worker_id.clear();
    }
  }

  // Reserves the worker that should be idle first, or else has the fewest busy cores.
  bool Reserve(ActiveJob& active) {
    if (classes_without_worker_.contains(active.equivalence_class)) return false;
    std::optional<std::pair<absl::Time, int64_t>> shortest_wait;
    const auto is_free = [&](const v1::Worker& worker) { return !reservations_.contains(worker.id()); };
    ForEachFeasibleWorker(active, is_free, [&](const v1::Worker& worker) {
      const std::pair wait(IdleTime(worker), WorkerLoad::Of(worker).cores);
      if (!shortest_wait || wait < *shortest_wait)
        std::tie(shortest_wait, active.reserved_worker_id) = std::pair(wait, worker.id());
    });
    if (!shortest_wait) classes_without_worker_.insert(active.equivalence_class);
    return shortest_wait.has_value();
  }

  const SchedulerView& view_;
  const LayerInventory& inventory_;
  std::map<std::string, int64_t> preparing_;
  std::vector<Group> open_;
  absl::flat_hash_set<EquivalenceClass> classes_without_capacity_;
  absl::flat_hash_set<EquivalenceClass> classes_without_worker_;
  // The key is the worker's id.
  absl::flat_hash_map<std::string, Reservation> reservations_;
  absl::flat_hash_set<std::string> users_with_reservation_;
  std::vector<Placement> placements_;
};

}  // namespace

std::vector<Placement> PlaceJobs(const SchedulerView& view) {
  const bool is_any_waiting = view.jobs.size() > view.jobs.running_count();
  return is_any_waiting && !view.index.open.empty() ? Placer(view).Run() : std::vector<Placement>();
}

bool MayStartNow(const ActiveJob& active, const SchedulerView& view) {
  const LayerInventory& inventory = view.feasibility.inventory();
  return absl::c_any_of(view.index.open, [&](const WorkersByClass::value_type& workers) {
    const Feasibility& feasibility = view.feasibility.Of(active.job, active.equivalence_class, workers);
    return feasibility.is_feasible() &&
           FindLayerInPreparation(feasibility, inventory, inventory.preparing) == nullptr &&
           absl::c_any_of(workers.second, [&](const v1::Worker* worker) {
             return AvailableShare(active.job, *worker, WorkerLoad::Of(*worker)).has_value();
           });
  });
}

bool AnyWorkerFits(const v1::Job& job, const WorkersByClass& workers_by_class, FeasibilityCache& feasibility,
                   absl::FunctionRef<bool(const v1::Worker&)> is_eligible) {
  const EquivalenceClass job_class = ClassOf(job);
  return absl::c_any_of(workers_by_class, [&](const WorkersByClass::value_type& workers) {
    return feasibility.Of(job, job_class, workers).is_feasible() &&
           absl::c_any_of(workers.second, [&](const v1::Worker* worker) {
             return is_eligible(*worker) && DiskObstacle(job, *worker).empty();
           });
  });
}

bool IsExcluded(const v1::Job& job, const v1::Worker& worker, const SchedulerView& view) {
  const auto has_not_failed = [&](const v1::Worker& other) { return !HasFailedOn(job, other); };
  return !has_not_failed(worker) && AnyWorkerFits(job, view.index.available, view.feasibility, has_not_failed);
}

const Feasibility::Layer* FindLayerInPreparation(const Feasibility& feasibility, const LayerInventory& inventory,
                                                 const std::map<std::string, int64_t>& preparing) {
  for (const Feasibility::Layer& layer : feasibility.layers) {
    if (preparing.contains(layer.key) && !inventory.stored.contains(layer.key)) return &layer;
  }
  return nullptr;
}

}  // namespace wheelfarm
