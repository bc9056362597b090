#include "coordinator/scheduler/roster.h"

#include <absl/strings/str_cat.h>

#include "coordinator/scheduler/fit.h"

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

void Crews::Add(const v1::Worker& worker, Kind kind) {
  all[kind].insert(&worker);
  if (!worker.online() && !worker.temporary()) absent[kind].insert(&worker);
  if (!worker.online()) return;
  (worker.has_hold() ? held : available)[kind].insert(&worker);
  if (!worker.has_hold() && Load::Of(worker).LeavesACore(worker)) open[kind].insert(&worker);
}

void Crews::Remove(const v1::Worker& worker, Kind kind) {
  for (Crew* crew : {&all, &absent, &held, &available, &open}) {
    const auto found = crew->find(kind);
    if (found != crew->end() && found->second.erase(&worker) > 0 && found->second.empty()) crew->erase(found);
  }
}

const Roster::Member* Roster::Find(const std::string& id) const {
  const auto found = members_.find(id);
  return found == members_.end() ? nullptr : &found->second;
}

void Roster::Remember(const SavedWorker& saved, absl::Time now) {
  if (!saved.worker) return;
  members_.try_emplace(saved.id);
  Change(saved.id, [&](Member& member) {
    member.worker = *saved.worker;
    member.token_name = saved.token_name;
    member.has_left = saved.has_left;
    // One that was connected when the coordinator stopped was saved when it came, which may be long ago.
    if (member.worker.online()) *member.worker.mutable_last_contact_time() = ToTimestamp(now);
    member.worker.set_online(false);
    member.last_heard = FromTimestamp(member.worker.last_contact_time());
    member.kind = KindOf(member.worker);
  });
  if (saved.worker->online()) unsaved_.insert(saved.id);
}

std::vector<SavedWorker> Roster::TakeUnsaved() {
  std::vector<SavedWorker> workers;
  for (const std::string& id : std::exchange(unsaved_, {})) {
    const Member* member = Find(id);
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

void Roster::HandBack(const std::vector<SavedWorker>& workers) {
  for (const SavedWorker& saved : workers) unsaved_.insert(saved.id);
}

void Roster::ShiftTimes(absl::Duration jump) {
  for (auto& [id, member] : members_) {
    for (absl::Time* time : {&member.online_since, &member.last_heard, &member.rest_end}) *time += jump;
  }
}

bool Roster::Hear(const std::string& id, const v1::Worker& worker, const std::string& run_id,
                  const std::string& token_name, const std::vector<v1::Share>& leased, absl::Time now) {
  const Member& known = members_[id];
  const bool was_online = known.worker.online();
  const Kind earlier_kind = known.kind;
  const int earlier_shares = known.worker.shares_size();
  Change(id, [&](Member& member) {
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
    member.kind = KindOf(member.worker);
  });
  if (!was_online || known.kind != earlier_kind) unsaved_.insert(id);
  return !was_online || known.kind != earlier_kind || known.worker.shares_size() < earlier_shares;
}

void Roster::AddShare(const std::string& id, const v1::Share& share) {
  Change(id, [&](Member& member) { AddShareTo(member.worker, share); });
}

void Roster::NoteOffline(const std::string& id, bool has_left) {
  Change(id, [&](Member& member) {
    if (member.worker.online() || has_left) unsaved_.insert(id);
    member.worker.set_online(false);
    member.has_left = member.has_left || has_left;
  });
}

void Roster::NoteOutcome(const std::string& id, int64_t job_id, v1::Attempt::State state, absl::Time now) {
  Change(id, [&](Member& member) {
    if (state == v1::Attempt::SUCCEEDED || state == v1::Attempt::FAILED) member.faults = 0;
    if (state != v1::Attempt::WORKER_FAULT || std::exchange(member.last_faulted_job, job_id) == job_id) return;
    if (++member.faults >= kFaultsBeforeRest)
      member.rest_end = now + policy_.Backoff(member.faults - kFaultsBeforeRest + 1);
  });
}

void Roster::SetHold(const std::string& name, const v1::Hold& hold) {
  const bool is_lifted = hold.kind() == v1::Hold::KIND_UNSPECIFIED;
  holds_[name] = hold;
  if (is_lifted) holds_.erase(name);
  for (const auto& [id, known] : members_) {
    if (known.worker.name() != name) continue;
    Change(id, [](Member& member) {
      member.faults = 0;
      member.rest_end = absl::InfinitePast();
    });
  }
}

bool Roster::ForgetOffline() {
  return ForgetIf([](const Member& member) { return !member.worker.online(); }) > 0;
}

void Roster::Tick(absl::Time now) {
  ForgetIf([&](const Member& member) {
    return now - member.last_heard > (member.worker.temporary() ? kTemporaryRememberedFor : kRememberedFor);
  });
  for (const auto& [id, known] : members_) {
    if (known.worker.online() && now - known.last_heard > 3 * policy_.sync_interval()) NoteOffline(id);
    if (known.rest_end != absl::InfinitePast() && known.rest_end <= now)
      Change(id, [](Member& member) { member.rest_end = absl::InfinitePast(); });
  }
}

std::size_t Roster::ForgetIf(absl::FunctionRef<bool(const Member&)> is_gone) {
  return std::erase_if(members_, [&](const auto& entry) {
    if (!is_gone(entry.second)) return false;
    unsaved_.insert(entry.first);
    crews_.Remove(entry.second.worker, entry.second.kind);
    return true;
  });
}

void Roster::Change(const std::string& id, absl::FunctionRef<void(Member&)> change) {
  const auto found = members_.find(id);
  if (found == members_.end()) return;
  Member& member = found->second;
  crews_.Remove(member.worker, member.kind);
  change(member);
  member.worker.clear_hold();
  if (const auto hold = holds_.find(member.worker.name()); hold != holds_.end()) {
    *member.worker.mutable_hold() = hold->second;
  } else if (member.rest_end != absl::InfinitePast()) {
    member.worker.mutable_hold()->set_kind(v1::Hold::SET_ASIDE);
    member.worker.mutable_hold()->set_reason(
        absl::StrCat("its machine failed ", member.faults, " jobs in a row; it gets another at ",
                     absl::FormatTime("%H:%M:%S UTC", member.rest_end, absl::UTCTimeZone())));
  }
  crews_.Add(member.worker, member.kind);
}

}  // namespace wheelfarm
