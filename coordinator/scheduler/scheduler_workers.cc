// The scheduler's calls by which workers join, leave and are held, and by which their attempts report.
#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>
#include <spdlog/spdlog.h>

#include "common/base/status.h"
#include "common/base/text.h"
#include "common/diagnosis/diagnoser.h"
#include "common/spec/cache_keys.h"
#include "common/spec/identity.h"
#include "common/spec/step_times.h"
#include "coordinator/scheduler/policy/cache_misses.h"
#include "coordinator/scheduler/policy/feasibility.h"
#include "coordinator/scheduler/policy/placement.h"
#include "coordinator/scheduler/scheduler.h"

namespace wheelfarm {
namespace {

constexpr std::size_t kMaxWorkers = 20'000;
// A Sync waits this long for its chance to place jobs. Otherwise the next Tick places them.
constexpr absl::Duration kPlacementLockTimeout = absl::Milliseconds(100);

}  // namespace

absl::Status Scheduler::Sync(const v1::SyncRequest& request, const Caller& caller) {
  bool ends_attempts = false;
  {
    const MutexLock lock(state_.mutex);
    ends_attempts = state_.SyncEndsAttempts(request, caller.worker_id);
    if (!ends_attempts) {
      ASSIGN_OR_RETURN(const bool is_admitted, AdmitSync(caller.worker_id, request.run_id()));
      if (!is_admitted || !RecordHeartbeat(request, caller, state_.Now())) return absl::OkStatus();
    }
  }
  if (ends_attempts) return SyncAndEndAttempts(request, caller);
  if (change_mutex_.TryLockFor(kPlacementLockTimeout)) {
    state_.mutex.Lock();
    PlaceIfPossible(state_.Now());
    state_.mutex.Unlock();
    change_mutex_.Unlock();
  }
  return absl::OkStatus();
}

absl::Status Scheduler::SyncAndEndAttempts(const v1::SyncRequest& request, const Caller& caller) {
  const ChangeLock lock(this);
  const absl::Time now = state_.Now();
  ASSIGN_OR_RETURN(const bool is_admitted, AdmitSync(caller.worker_id, request.run_id()));
  if (!is_admitted) return absl::OkStatus();
  std::vector<JobRecord> ended;
  for (const ActiveJob* active : state_.jobs.OnWorker(caller.worker_id)) {
    if (active->lease->run_id != request.run_id()) {
      ended.push_back(WithAttemptEnded(active->job, {v1::Attempt::LOST, "the worker restarted"}, state_.policy, now));
    } else if (request.leaving()) {
      ended.push_back(
          WithAttemptEnded(active->job, {v1::Attempt::HANDED_BACK, "the worker was shut down"}, state_.policy, now));
    }
  }
  const bool frees_jobs = !ended.empty();
  RETURN_IF_ERROR(Commit(std::move(ended), now));
  if (RecordHeartbeat(request, caller, now) || frees_jobs) PlaceIfPossible(state_.Now());
  return absl::OkStatus();
}

absl::StatusOr<bool> Scheduler::AdmitSync(const std::string& worker_id, const std::string& run_id) {
  const WorkerRegistry::WorkerState* known = state_.registry.Find(worker_id);
  // The worker's last call, which said that it is leaving, may have overtaken this one.
  if (known != nullptr && known->run_id == run_id) return !known->has_left;
  if (known != nullptr && known->worker.online()) {
    return absl::AlreadyExistsError(
        "a worker with this state directory's key is connected; if the directory is a copy, delete its file 'key'");
  }
  if (known == nullptr && state_.registry.workers().size() >= kMaxWorkers && !state_.registry.ForgetOffline())
    return absl::FailedPreconditionError(absl::StrCat("the farm has ", kMaxWorkers, " workers, which is its limit"));
  return true;
}

bool Scheduler::RecordHeartbeat(const v1::SyncRequest& request, const Caller& caller, absl::Time now) {
  const std::string& id = caller.worker_id;
  std::vector<v1::Share> leased;
  for (ActiveJob* active : state_.jobs.OnWorker(id)) {
    active->lease_end = now + state_.policy.lease;
    leased.push_back(active->lease->share);
  }
  const WorkerRegistry::WorkerState* known = state_.registry.Find(id);
  if (known == nullptr || known->run_id != request.run_id())
    spdlog::info("worker {} has joined", request.worker().name());
  const EquivalenceClass earlier_class = known == nullptr ? 0 : known->equivalence_class;
  const bool has_folder = (known != nullptr && !known->worker.folder().empty()) || !request.worker().folder().empty();
  const bool has_more_capacity =
      state_.registry.RecordHeartbeat(id, request.worker(), request.run_id(), caller.name, leased, now);
  if (request.leaving()) state_.registry.MarkOffline(id, /*has_left=*/true);
  if (has_folder && state_.registry.Find(id)->equivalence_class != earlier_class) UpdateOfferedLayers();
  if (has_more_capacity) state_.is_forecast_stale = true;
  return has_more_capacity;
}

void Scheduler::UpdateOfferedLayers() {
  std::set<std::string> offered;
  for (const auto& [worker_class, workers] : state_.registry.index().all) {
    for (const v1::Layer& entry : (*workers.begin())->folder()) offered.insert(entry.key());
  }
  if (std::exchange(state_.inventory.offered, offered) != offered) state_.feasibility.Clear();
}

void Scheduler::Disconnect(const std::string& worker_id, const std::string& run_id) {
  const MutexLock lock(state_.mutex);
  const WorkerRegistry::WorkerState* known = state_.registry.Find(worker_id);
  if (known == nullptr || known->run_id != run_id) return;
  state_.registry.MarkOffline(worker_id);
  for (const ActiveJob* active : state_.jobs.OnWorker(worker_id)) Notify(&SchedulerListener::OnJobChanged, active->job);
}

absl::Status Scheduler::EvictWorkersOfToken(const std::string& token_name) {
  const ChangeLock lock(this);
  const absl::Time now = state_.Now();
  for (const auto& [id, known] : state_.registry.workers()) {
    if (known.token_name == token_name) state_.registry.MarkOffline(id);
  }
  std::vector<JobRecord> ended;
  for (const ActiveJob* active : state_.jobs.Running()) {
    if (active->lease->token_name != token_name) continue;
    // The attempt loses the cache even if its end cannot be committed.
    Notify(&SchedulerListener::OnLeaseEnded, *active->lease);
    ended.push_back(WithAttemptEnded(active->job, {v1::Attempt::HANDED_BACK, "the worker's token was revoked"},
                                     state_.policy, now));
  }
  return Commit(std::move(ended), now);
}

absl::Status Scheduler::Drain(const v1::DrainWorkerRequest& request, const Caller& caller) {
  const ChangeLock lock(this);
  const absl::Time now = state_.Now();
  const auto has_the_name = [&](const auto& entry) { return entry.second.worker.name() == request.name(); };
  if (!state_.registry.holds().contains(request.name()) && absl::c_none_of(state_.registry.workers(), has_the_name))
    return absl::NotFoundError("no worker is named " + Quoted(request.name()) + "; 'wheelfarm workers' lists them");
  RETURN_IF_ERROR(SetHold(request.name(), request.undo() ? v1::Hold() : MakeHold(v1::Hold::DRAINED, request.reason()),
                          caller, now));
  PlaceIfPossible(now);
  return absl::OkStatus();
}

absl::Status Scheduler::SetHold(const std::string& name, const v1::Hold& hold, const Caller& caller, absl::Time now) {
  const char* action = hold.kind() == v1::Hold::DRAINED     ? "drain"
                       : hold.kind() == v1::Hold::SET_ASIDE ? "set aside"
                                                            : "resume";
  const AuditEvent audit_event{caller, action,
                               absl::StrCat("worker ", name, hold.reason().empty() ? "" : ": ", hold.reason())};
  const auto save = [&](Sqlite& sqlite, const std::vector<int64_t>&) { return SaveHold(sqlite, name, hold, now); };
  RETURN_IF_ERROR(Commit({}, {audit_event}, now, save).status());
  spdlog::info("{}: {}", audit_event.action, audit_event.subject);
  state_.registry.SetHold(name, hold);
  state_.is_forecast_stale = true;
  return absl::OkStatus();
}

absl::Status Scheduler::UpdateQuarantine(const v1::Job& succeeded, absl::Time now) {
  if (const std::optional<std::string> name = Quarantine::WorkerToResume(succeeded, state_.registry.holds()))
    RETURN_IF_ERROR(SetHold(*name, {}, Caller(), now));
  ASSIGN_OR_RETURN(const Holds holds, WithoutStateLock([&] { return quarantine_.WorkersToSetAside(succeeded); }));
  for (const auto& [name, hold] : holds) {
    if (!state_.registry.holds().contains(name)) RETURN_IF_ERROR(SetHold(name, hold, Caller(), now));
  }
  return absl::OkStatus();
}

std::size_t Scheduler::RecordProgress(const std::string& attempt_id, const v1::Progress& progress) {
  const MutexLock lock(state_.mutex);
  if (ActiveJob* active = state_.jobs.FindByAttempt(attempt_id)) {
    v1::Progress& known = *active->job.mutable_attempts()->rbegin()->mutable_progress();
    const bool is_further = known.step() != progress.step() || known.actions_done() != progress.actions_done();
    known = progress;
    if (is_further) Notify(&SchedulerListener::OnJobChanged, active->job);
    Notify(&SchedulerListener::OnAttemptReported, active->job);
  }
  return state_.jobs.running_count();
}

absl::Status Scheduler::KeepWheel(const std::string& attempt_id, const v1::KeptWheel& wheel) {
  const ChangeLock lock(this);
  const ActiveJob* active = state_.jobs.FindByAttempt(attempt_id);
  if (active == nullptr) return AttemptSuperseded();
  if (active->job.has_kept_wheel()) return absl::OkStatus();  // A repeat of this call has overtaken it.
  JobRecord record{active->job, active->lease};
  *record.job.mutable_kept_wheel() = wheel;
  return Commit({std::move(record)}, state_.Now());
}

absl::Status Scheduler::EndAttempt(const std::string& attempt_id, AttemptEnd end) {
  const ChangeLock lock(this);
  const absl::Time now = state_.Now();
  const ActiveJob* active = state_.jobs.FindByAttempt(attempt_id);
  if (active == nullptr) {
    ASSIGN_OR_RETURN(const v1::Attempt::State recorded,
                     WithoutStateLock([&] { return ReadAttemptState(database_, attempt_id); }));
    return recorded == end.state ? absl::OkStatus() : AttemptSuperseded();
  }
  if (end.state == v1::Attempt::FAILED && end.diagnosis.retry() == kRetryElsewhere) {
    end.could_go_elsewhere =
        AnyWorkerFits(active->job, state_.registry.index().available, state_.feasibility, [&](const v1::Worker& other) {
          return other.name() != active->attempt().worker_name() && !HasFailedOn(active->job, other);
        });
    if (!end.could_go_elsewhere && now < state_.reconnect_grace_end)
      return absl::UnavailableError("the coordinator has just started, and has yet to hear from the other workers");
  }
  if (end.progress && HasReachedBuildStep(*end.progress)) {
    const v1::Job job = active->job;
    // An explanation is not worth failing the report for.
    if (const auto earlier = WithoutStateLock([&] { return ReadEarlierBuilds(database_, job); }); earlier.ok())
      end.profile.set_cache_miss_reason(ExplainCacheMisses(job, *end.progress, *earlier));
  }
  const JobRecord record = WithAttemptEnded(active->job, std::move(end), state_.policy, now);
  RETURN_IF_ERROR(Commit({record}, now));
  if (const absl::Status reviewed =
          record.job.state() == v1::Job::SUCCEEDED ? UpdateQuarantine(record.job, now) : absl::OkStatus();
      !reviewed.ok()) {
    spdlog::warn("cannot review the workers: {}", std::string(reviewed.message()));
  }
  PlaceIfPossible(now);
  return absl::OkStatus();
}

absl::StatusOr<std::vector<std::string>> Scheduler::OpenCache(const std::string& attempt_id,
                                                              const std::string& fingerprint,
                                                              const std::string& token_sha256) {
  const ChangeLock lock(this);
  const absl::Time now = state_.Now();
  const ActiveJob* active = state_.jobs.FindByAttempt(attempt_id);
  if (active == nullptr) return AttemptSuperseded();
  const std::string recorded = active->attempt().toolchain_fingerprint();
  if (!IsValidName(fingerprint) || (!recorded.empty() && recorded != fingerprint)) {
    return absl::InvalidArgumentError("an attempt has one fingerprint, of 1 to 64 letters and digits");
  }
  std::vector<std::string> namespaces = CacheNamespaces(active->job, fingerprint);
  if (!recorded.empty()) return namespaces;
  JobRecord record{active->job, active->lease};
  record.job.mutable_attempts()->rbegin()->set_toolchain_fingerprint(fingerprint);
  record.lease->cache_token_sha256 = token_sha256;
  const bool was_preparing = !record.lease->supply.layers().empty();
  RETURN_IF_ERROR(Commit({std::move(record)}, now));
  if (was_preparing) PlaceIfPossible(now);  // The attempt is no longer preparing layers, stored or not.
  return namespaces;
}

}  // namespace wheelfarm
