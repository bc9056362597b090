#include "coordinator/scheduler/worker_registry.h"

#include <absl/strings/str_cat.h>

#include "coordinator/scheduler/requirements.h"

namespace wheelfarm {
namespace {

// A job waits this long for the only worker that can take it, which is enough for a weekend's outage.
constexpr absl::Duration kRememberedFor = absl::Hours(7 * 24);
constexpr absl::Duration kTemporaryRememberedFor = absl::Hours(24);
constexpr int kFaultsBeforeRest = 3;
// The machines of one purchase differ by some MB, and should be of one kind.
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

void WorkerIndex::Add(const v1::Worker& worker, Kind kind) {
  all[kind].insert(&worker);
  if (!worker.online() && !worker.temporary()) absent[kind].insert(&worker);
  if (!worker.online()) return;
  (worker.has_hold() ? held : available)[kind].insert(&worker);
  if (!worker.has_hold() && Load::Of(worker).LeavesACore(worker)) open[kind].insert(&worker);
}

void WorkerIndex::Remove(const v1::Worker& worker, Kind kind) {
  for (WorkersByClass* crew : {&all, &absent, &held, &available, &open}) {
    const auto found = crew->find(kind);
    if (found != crew->end() && found->second.erase(&worker) > 0 && found->second.empty()) crew->erase(found);
  }
}

const WorkerRegistry::WorkerState* WorkerRegistry::Find(const std::string& id) const {
  const auto found = members_.find(id);
  return found == members_.end() ? nullptr : &found->second;
}

void WorkerRegistry::Remember(const SavedWorker& saved, absl::Time now) {
  if (!saved.worker) return;
  members_.try_emplace(saved.id);
  Change(saved.id, [&](WorkerState& member) {
    member.worker = *saved.worker;
    member.token_name = saved.token_name;
    member.has_left = saved.has_left;
    // One that was connected when the coordinator stopped was saved when it came, which may be long ago.
    if (member.worker.online()) *member.worker.mutable_last_contact_time() = ToTimestamp(now);
    member.worker.set_online(false);
    member.last_heard = FromTimestamp(member.worker.last_contact_time());
    member.kind = ClassOf(member.worker);
  });
  if (saved.worker->online()) unsaved_.insert(saved.id);
}

std::vector<SavedWorker> WorkerRegistry::TakeUnsaved() {
  std::vector<SavedWorker> workers;
  for (const std::string& id : std::exchange(unsaved_, {})) {
    const WorkerState* member = Find(id);
    if (member == nullptr) {
      workers.push_back({id});
    } else if (!member->worker.temporary()) {
      v1::Worker worker = member->worker;
      worker.clear_shares();
      worker.clear_warm();
      workers.push_back({id, member->token_name, member->has_left, std::move(worker)});
    }
  }
  return workers;
}

void WorkerRegistry::HandBack(const std::vector<SavedWorker>& workers) {
  for (const SavedWorker& saved : workers) unsaved_.insert(saved.id);
}

void WorkerRegistry::ShiftTimes(absl::Duration jump) {
  for (auto& [id, member] : members_) {
    for (absl::Time* time : {&member.online_since, &member.last_heard, &member.cooldown_end}) *time += jump;
  }
}

bool WorkerRegistry::RecordHeartbeat(const std::string& id, const v1::Worker& worker, const std::string& run_id,
                                     const std::string& token_name, const std::vector<v1::Share>& leased,
                                     absl::Time now) {
  const WorkerState& known = members_[id];
  const bool was_online = known.worker.online();
  const Kind earlier_kind = known.kind;
  const int earlier_shares = known.worker.shares_size();
  Change(id, [&](WorkerState& member) {
    if (!was_online) member.online_since = now;
    member.last_heard = now;
    member.run_id = run_id;
    member.token_name = token_name;
    member.has_left = false;
    member.worker = worker;
    member.worker.set_id(id);
    member.worker.set_online(true);
    *member.worker.mutable_last_contact_time() = ToTimestamp(now);
    if (const int64_t memory_mb = worker.machine().memory_mb(); memory_mb > kRoundedFromMb)
      member.worker.mutable_machine()->set_memory_mb(memory_mb - memory_mb % 1024);
    // An attempt that is over keeps its share until the worker says that it has stopped, and how much disk that left.
    for (const v1::Share& share : leased) AddShareTo(member.worker, share);
    member.kind = ClassOf(member.worker);
  });
  if (!was_online || known.kind != earlier_kind) unsaved_.insert(id);
  return !was_online || known.kind != earlier_kind || known.worker.shares_size() < earlier_shares;
}

void WorkerRegistry::AddShare(const std::string& id, const v1::Share& share) {
  Change(id, [&](WorkerState& member) { AddShareTo(member.worker, share); });
}

void WorkerRegistry::MarkOffline(const std::string& id, bool has_left) {
  Change(id, [&](WorkerState& member) {
    if (member.worker.online() || has_left) unsaved_.insert(id);
    member.worker.set_online(false);
    member.has_left = member.has_left || has_left;
  });
}

void WorkerRegistry::RecordOutcome(const std::string& id, int64_t job_id, v1::Attempt::State state, absl::Time now) {
  Change(id, [&](WorkerState& member) {
    if (state == v1::Attempt::SUCCEEDED || state == v1::Attempt::FAILED) member.faults = 0;
    if (state != v1::Attempt::WORKER_FAULT || std::exchange(member.last_faulted_job, job_id) == job_id) return;
    if (++member.faults >= kFaultsBeforeRest)
      member.cooldown_end = now + policy_.Backoff(member.faults - kFaultsBeforeRest + 1);
  });
}

void WorkerRegistry::SetHold(const std::string& name, const v1::Hold& hold) {
  const bool is_lifted = hold.kind() == v1::Hold::KIND_UNSPECIFIED;
  holds_[name] = hold;
  if (is_lifted) holds_.erase(name);
  for (const auto& [id, known] : members_) {
    if (known.worker.name() != name) continue;
    Change(id, [](WorkerState& member) {
      member.faults = 0;
      member.cooldown_end = absl::InfinitePast();
    });
  }
}

bool WorkerRegistry::ForgetOffline() {
  return ForgetIf([](const WorkerState& member) { return !member.worker.online(); }) > 0;
}

void WorkerRegistry::Tick(absl::Time now) {
  ForgetIf([&](const WorkerState& member) {
    return now - member.last_heard > (member.worker.temporary() ? kTemporaryRememberedFor : kRememberedFor);
  });
  for (const auto& [id, known] : members_) {
    if (known.worker.online() && now - known.last_heard > 3 * policy_.sync_interval()) MarkOffline(id);
    if (known.cooldown_end != absl::InfinitePast() && known.cooldown_end <= now)
      Change(id, [](WorkerState& member) { member.cooldown_end = absl::InfinitePast(); });
  }
}

std::size_t WorkerRegistry::ForgetIf(absl::FunctionRef<bool(const WorkerState&)> is_gone) {
  return std::erase_if(members_, [&](const auto& entry) {
    if (!is_gone(entry.second)) return false;
    unsaved_.insert(entry.first);
    index_.Remove(entry.second.worker, entry.second.kind);
    return true;
  });
}

void WorkerRegistry::Change(const std::string& id, absl::FunctionRef<void(WorkerState&)> change) {
  const auto found = members_.find(id);
  if (found == members_.end()) return;
  WorkerState& member = found->second;
  index_.Remove(member.worker, member.kind);
  change(member);
  member.worker.clear_hold();
  if (const auto hold = holds_.find(member.worker.name()); hold != holds_.end()) {
    *member.worker.mutable_hold() = hold->second;
  } else if (member.cooldown_end != absl::InfinitePast()) {
    member.worker.mutable_hold()->set_kind(v1::Hold::SET_ASIDE);
    member.worker.mutable_hold()->set_reason(
        absl::StrCat("its machine failed ", member.faults, " jobs in a row; it gets another at ",
                     absl::FormatTime("%H:%M:%S UTC", member.cooldown_end, absl::UTCTimeZone())));
  }
  index_.Add(member.worker, member.kind);
}

}  // namespace wheelfarm
