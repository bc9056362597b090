#include "coordinator/scheduler/policy/worker_registry.h"

#include <absl/strings/str_cat.h>

#include "coordinator/scheduler/policy/feasibility.h"

namespace wheelfarm {
namespace {

// A job waits this long for the only worker that can take it, which is enough for a weekend's outage.
constexpr absl::Duration kRememberedFor = absl::Hours(7 * 24);
constexpr absl::Duration kTemporaryRememberedFor = absl::Hours(24);
constexpr int kFaultsBeforeCooldown = 3;
// The machines of one purchase differ by some MB, and should be in one class.
constexpr int64_t kRoundedFromMb = 16 << 10;

// What the worker reports for the job may be the smaller share of an earlier attempt.
void AddShareTo(v1::Worker& worker, const v1::Share& share) {
  for (v1::Share& known : *worker.mutable_shares()) {
    if (known.job_id() != share.job_id()) continue;
    known.set_cores(std::max(known.cores(), share.cores()));
    known.set_memory_mb(std::max(known.memory_mb(), share.memory_mb()));
    known.set_disk_mb(std::max(known.disk_mb(), share.disk_mb()));
    return;
  }
  *worker.add_shares() = share;
}

}  // namespace

void WorkerIndex::Add(const v1::Worker& worker, EquivalenceClass worker_class) {
  all[worker_class].insert(&worker);
  if (!worker.online() && !worker.temporary()) absent[worker_class].insert(&worker);
  if (!worker.online()) return;
  (worker.has_hold() ? held : available)[worker_class].insert(&worker);
  if (!worker.has_hold() && WorkerLoad::Of(worker).HasIdleCore(worker)) open[worker_class].insert(&worker);
}

void WorkerIndex::Remove(const v1::Worker& worker, EquivalenceClass worker_class) {
  for (WorkersByClass* workers_by_class : {&all, &absent, &held, &available, &open}) {
    const auto found = workers_by_class->find(worker_class);
    if (found != workers_by_class->end() && found->second.erase(&worker) > 0 && found->second.empty())
      workers_by_class->erase(found);
  }
}

const WorkerRegistry::WorkerState* WorkerRegistry::Find(const std::string& id) const {
  const auto found = workers_.find(id);
  return found == workers_.end() ? nullptr : &found->second;
}

void WorkerRegistry::Restore(const WorkerRecord& saved, absl::Time now) {
  if (!saved.worker) return;
  workers_.try_emplace(saved.id);
  Update(saved.id, [&](WorkerState& state) {
    state.worker = *saved.worker;
    state.token_name = saved.token_name;
    state.has_left = saved.has_left;
    // A worker that was connected when the coordinator stopped was saved when it joined, which may be long ago.
    if (state.worker.online()) *state.worker.mutable_last_contact_time() = ToTimestamp(now);
    state.worker.set_online(false);
    state.last_heard = FromTimestamp(state.worker.last_contact_time());
    state.equivalence_class = ClassOf(state.worker);
  });
  if (saved.worker->online()) unsaved_.insert(saved.id);
}

std::vector<WorkerRecord> WorkerRegistry::TakeUnsaved() {
  std::vector<WorkerRecord> workers;
  for (const std::string& id : std::exchange(unsaved_, {})) {
    const WorkerState* state = Find(id);
    if (state == nullptr) {
      workers.push_back({id});
    } else if (!state->worker.temporary()) {
      v1::Worker worker = state->worker;
      worker.clear_shares();
      worker.clear_warm();
      workers.push_back({id, state->token_name, state->has_left, std::move(worker)});
    }
  }
  return workers;
}

void WorkerRegistry::MarkUnsaved(const std::vector<WorkerRecord>& workers) {
  for (const WorkerRecord& saved : workers) unsaved_.insert(saved.id);
}

void WorkerRegistry::ShiftTimes(absl::Duration jump) {
  for (auto& [id, state] : workers_) {
    for (absl::Time* time : {&state.online_since, &state.last_heard, &state.cooldown_end}) *time += jump;
  }
}

bool WorkerRegistry::RecordHeartbeat(const std::string& id, const v1::Worker& worker, const std::string& run_id,
                                     const std::string& token_name, const std::vector<v1::Share>& leased,
                                     absl::Time now) {
  const WorkerState& known = workers_[id];
  const bool was_online = known.worker.online();
  const EquivalenceClass earlier_class = known.equivalence_class;
  const int earlier_shares = known.worker.shares_size();
  Update(id, [&](WorkerState& state) {
    if (!was_online) state.online_since = now;
    state.last_heard = now;
    state.run_id = run_id;
    state.token_name = token_name;
    state.has_left = false;
    state.worker = worker;
    state.worker.set_id(id);
    state.worker.set_online(true);
    *state.worker.mutable_last_contact_time() = ToTimestamp(now);
    if (const int64_t memory_mb = worker.machine().memory_mb(); memory_mb > kRoundedFromMb)
      state.worker.mutable_machine()->set_memory_mb(memory_mb - memory_mb % 1024);
    // An ended attempt retains its share until the worker reports that it has stopped, and how much disk is left.
    for (const v1::Share& share : leased) AddShareTo(state.worker, share);
    state.equivalence_class = ClassOf(state.worker);
  });
  if (!was_online || known.equivalence_class != earlier_class) unsaved_.insert(id);
  return !was_online || known.equivalence_class != earlier_class || known.worker.shares_size() < earlier_shares;
}

void WorkerRegistry::AddShare(const std::string& id, const v1::Share& share) {
  Update(id, [&](WorkerState& state) { AddShareTo(state.worker, share); });
}

void WorkerRegistry::MarkOffline(const std::string& id, bool has_left) {
  Update(id, [&](WorkerState& state) {
    if (state.worker.online() || has_left) unsaved_.insert(id);
    state.worker.set_online(false);
    state.has_left = state.has_left || has_left;
  });
}

void WorkerRegistry::RecordOutcome(const std::string& id, int64_t job_id, v1::Attempt::State outcome, absl::Time now) {
  Update(id, [&](WorkerState& state) {
    if (outcome == v1::Attempt::SUCCEEDED || outcome == v1::Attempt::FAILED) state.faults = 0;
    if (outcome != v1::Attempt::WORKER_FAULT || std::exchange(state.last_faulted_job, job_id) == job_id) return;
    if (++state.faults >= kFaultsBeforeCooldown)
      state.cooldown_end = now + policy_.backoff().After(state.faults - kFaultsBeforeCooldown + 1);
  });
}

void WorkerRegistry::SetHold(const std::string& name, const v1::Hold& hold) {
  const bool is_lifted = hold.kind() == v1::Hold::KIND_UNSPECIFIED;
  holds_[name] = hold;
  if (is_lifted) holds_.erase(name);
  for (const auto& [id, known] : workers_) {
    if (known.worker.name() != name) continue;
    Update(id, [](WorkerState& state) {
      state.faults = 0;
      state.cooldown_end = absl::InfinitePast();
    });
  }
}

bool WorkerRegistry::ForgetOffline() {
  return ForgetIf([](const WorkerState& state) { return !state.worker.online(); }) > 0;
}

void WorkerRegistry::Tick(absl::Time now) {
  ForgetIf([&](const WorkerState& state) {
    return now - state.last_heard > (state.worker.temporary() ? kTemporaryRememberedFor : kRememberedFor);
  });
  for (const auto& [id, known] : workers_) {
    if (known.worker.online() && now - known.last_heard > 3 * policy_.sync_interval()) MarkOffline(id);
    if (known.cooldown_end != absl::InfinitePast() && known.cooldown_end <= now)
      Update(id, [](WorkerState& state) { state.cooldown_end = absl::InfinitePast(); });
  }
}

std::size_t WorkerRegistry::ForgetIf(absl::FunctionRef<bool(const WorkerState&)> is_gone) {
  return std::erase_if(workers_, [&](const auto& entry) {
    if (!is_gone(entry.second)) return false;
    unsaved_.insert(entry.first);
    index_.Remove(entry.second.worker, entry.second.equivalence_class);
    return true;
  });
}

void WorkerRegistry::Update(const std::string& id, absl::FunctionRef<void(WorkerState&)> update) {
  const auto found = workers_.find(id);
  if (found == workers_.end()) return;
  WorkerState& state = found->second;
  index_.Remove(state.worker, state.equivalence_class);
  update(state);
  state.worker.clear_hold();
  if (const auto hold = holds_.find(state.worker.name()); hold != holds_.end()) {
    *state.worker.mutable_hold() = hold->second;
  } else if (state.cooldown_end != absl::InfinitePast()) {
    state.worker.mutable_hold()->set_kind(v1::Hold::SET_ASIDE);
    state.worker.mutable_hold()->set_reason(
        absl::StrCat("its machine failed ", state.faults, " jobs in a row; it gets another at ",
                     absl::FormatTime("%H:%M:%S UTC", state.cooldown_end, absl::UTCTimeZone())));
  }
  index_.Add(state.worker, state.equivalence_class);
}

}  // namespace wheelfarm
