#pragma once

#include <absl/functional/function_ref.h>
#include <absl/time/time.h>

#include <map>
#include <set>
#include <string>

#include "coordinator/db/worker_records.h"
#include "coordinator/scheduler/feasibility_cache.h"
#include "coordinator/scheduler/policy.h"

namespace wheelfarm {

struct WorkerIndex {
  // Puts the worker into those that it belongs to, or takes it out. It must not change in between.
  void Add(const v1::Worker& worker, Kind kind);
  void Remove(const v1::Worker& worker, Kind kind);

  // Offline ones too, and those that have left.
  WorkersByClass all;
  // Offline, and may come back.
  WorkersByClass absent;
  // Online, with a hold and without.
  WorkersByClass held;
  WorkersByClass available;
  // Available, with an idle core.
  WorkersByClass open;
};

// The workers that the coordinator has heard from. Not thread-safe.
class WorkerRegistry {
 public:
  struct WorkerState {
    v1::Worker worker;
    Kind kind = 0;
    std::string run_id;
    std::string token_name;
    bool has_left = false;
    absl::Time online_since;
    absl::Time last_heard;
    // How many jobs in a row have met a fault of this worker's, and the last of them.
    int faults = 0;
    int64_t last_faulted_job = 0;
    absl::Time cooldown_end = absl::InfinitePast();
  };

  WorkerRegistry(const Policy& policy, Holds holds) : policy_(policy), holds_(std::move(holds)) {}

  const WorkerState* Find(const std::string& id) const;
  const std::map<std::string, WorkerState>& members() const { return members_; }
  const WorkerIndex& index() const { return index_; }
  const Holds& holds() const { return holds_; }

  // Adds one that an earlier run of the coordinator knew, as offline.
  void Remember(const SavedWorker& saved, absl::Time now);
  // Those that have come, gone, changed or been forgotten since the last call. If they cannot be saved, hand them back.
  std::vector<SavedWorker> TakeUnsaved();
  void HandBack(const std::vector<SavedWorker>& workers);
  bool has_unsaved() const { return !unsaved_.empty(); }

  // Moves every deadline, since the clock has jumped by that much.
  void ShiftTimes(absl::Duration jump);

  // Takes a worker's word of itself. Returns whether it may now have room for a job that it could not take before.
  bool RecordHeartbeat(const std::string& id, const v1::Worker& worker, const std::string& run_id,
                       const std::string& token_name, const std::vector<v1::Share>& leased, absl::Time now);

  // These do nothing for an unknown worker.
  void AddShare(const std::string& id, const v1::Share& share);
  void MarkOffline(const std::string& id, bool has_left = false);
  // A machine that fails job after job at once would use up all their tries, so it is made to rest.
  void RecordOutcome(const std::string& id, int64_t job_id, v1::Attempt::State state, absl::Time now);

  // An empty one lifts the hold of the workers of that name, and ends their rest.
  void SetHold(const std::string& name, const v1::Hold& hold);

  // Returns whether there were any.
  bool ForgetOffline();

  // Notes who has fallen silent or has rested, and forgets those that are long gone.
  void Tick(absl::Time now);

 private:
  void Change(const std::string& id, absl::FunctionRef<void(WorkerState&)> change);

  std::size_t ForgetIf(absl::FunctionRef<bool(const WorkerState&)> is_gone);

  const Policy& policy_;
  Holds holds_;
  std::map<std::string, WorkerState> members_;
  WorkerIndex index_;
  std::set<std::string> unsaved_;
};

}  // namespace wheelfarm
