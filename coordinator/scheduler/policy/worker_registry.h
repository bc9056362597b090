#pragma once

#include <absl/functional/function_ref.h>
#include <absl/time/time.h>

#include <map>
#include <set>
#include <string>

#include "coordinator/db/worker_records.h"
#include "coordinator/scheduler/policy/feasibility.h"
#include "coordinator/scheduler/policy/policy.h"

namespace wheelfarm {

// The workers in each state, grouped by class.
struct WorkerIndex {
  // These add the worker to the groups that it belongs to, and remove it. It must not change in between.
  void Add(const v1::Worker& worker, EquivalenceClass worker_class);
  void Remove(const v1::Worker& worker, EquivalenceClass worker_class);

  // This includes workers that are offline or have left.
  WorkersByClass all;
  // These are offline, and may come back.
  WorkersByClass absent;
  // These are online, with a hold (drained or set aside) and without one.
  WorkersByClass held;
  WorkersByClass available;
  // These are available, and have an idle core.
  WorkersByClass open;
};

// The workers that the coordinator has heard from. It is not thread-safe.
class WorkerRegistry {
 public:
  struct WorkerState {
    v1::Worker worker;
    EquivalenceClass equivalence_class = 0;
    std::string run_id;
    std::string token_name;
    bool has_left = false;
    absl::Time online_since;
    absl::Time last_heard;
    // How many jobs in a row have met a fault of this worker, and the last of those jobs.
    int faults = 0;
    int64_t last_faulted_job = 0;
    absl::Time cooldown_end = absl::InfinitePast();
  };

  WorkerRegistry(const Policy& policy, Holds holds) : policy_(policy), holds_(std::move(holds)) {}

  const WorkerState* Find(const std::string& id) const;
  const std::map<std::string, WorkerState>& workers() const { return workers_; }
  const WorkerIndex& index() const { return index_; }
  const Holds& holds() const { return holds_; }

  // Adds a worker that an earlier run of the coordinator knew, as offline.
  void Restore(const WorkerRecord& saved, absl::Time now);
  // Returns the workers that have come, gone, changed or been forgotten since the last call. If they cannot be saved,
  // pass them to MarkUnsaved.
  std::vector<WorkerRecord> TakeUnsaved();
  void MarkUnsaved(const std::vector<WorkerRecord>& workers);
  bool has_unsaved() const { return !unsaved_.empty(); }

  // Shifts every deadline, after the clock has been set.
  void ShiftTimes(absl::Duration jump);

  // Records what a worker reports about itself. Returns whether it may now take a job that it could not take before.
  bool RecordHeartbeat(const std::string& id, const v1::Worker& worker, const std::string& run_id,
                       const std::string& token_name, const std::vector<v1::Share>& leased, absl::Time now);

  // These do nothing for an unknown worker.
  void AddShare(const std::string& id, const v1::Share& share);
  void MarkOffline(const std::string& id, bool has_left = false);
  // A machine that fails job after job at once would use up all their attempts, so it gets a cooldown.
  void RecordOutcome(const std::string& id, int64_t job_id, v1::Attempt::State outcome, absl::Time now);

  // An empty `hold` lifts the hold of the workers with that name, and ends their cooldown.
  void SetHold(const std::string& name, const v1::Hold& hold);

  // Forgets every offline worker, and returns whether there was one.
  bool ForgetOffline();

  // Marks silent workers offline, ends cooldowns, and forgets workers that are long gone.
  void Tick(absl::Time now);

 private:
  void Update(const std::string& id, absl::FunctionRef<void(WorkerState&)> update);

  std::size_t ForgetIf(absl::FunctionRef<bool(const WorkerState&)> is_gone);

  const Policy& policy_;
  Holds holds_;
  std::map<std::string, WorkerState> workers_;
  WorkerIndex index_;
  std::set<std::string> unsaved_;
};

}  // namespace wheelfarm
