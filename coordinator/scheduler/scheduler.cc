// The scheduler's core: committing, placing, and the passing of time.
#include "coordinator/scheduler/scheduler.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>
#include <spdlog/spdlog.h>

#include "common/base/digest.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/spec/job_kind.h"
#include "coordinator/db/job_records.h"
#include "coordinator/scheduler/policy/placement.h"
#include "coordinator/scheduler/policy/wait_reason.h"

namespace wheelfarm {
namespace {

// A worker tries to connect every three seconds, and a thousand workers take some more.
constexpr absl::Duration kReconnectGrace = absl::Seconds(10);
constexpr int kAttemptsForEstimates = 2000;

absl::StatusOr<DurationEstimator> ReadDurations(Database& database) {
  std::vector<std::tuple<v1::Job, v1::Attempt::Kind, absl::Duration>> successes;
  RETURN_IF_ERROR(VisitSuccessfulAttempts(
      database, kAttemptsForEstimates,
      [&](const v1::Job& job, auto kind, absl::Duration duration) { successes.emplace_back(job, kind, duration); }));
  DurationEstimator durations;
  absl::c_reverse(successes);
  for (const auto& [job, kind, duration] : successes) durations.Record(job, kind, duration);
  return durations;
}

void LogChange(const JobRecord& record, bool is_new) {
  const v1::Job& job = record.job;
  if (is_new) {
    spdlog::info("job {} is {}{} {}+{}", job.id(), KindOf(job) == JobKind::kGpuCheck ? "the GPU check of " : "",
                 job.spec().package(), job.spec().version(), job.variant());
  } else {
    spdlog::info("job {}: {}{}", job.id(), FormatEnumName(v1::Job::State_Name(job.state())),
                 record.lease ? " on " + job.attempts().rbegin()->worker_name() : "");
  }
}

// Adds each record's id to `ids`.
absl::Status StoreRecords(Sqlite& sqlite, std::vector<JobRecord>& records, const std::vector<AuditEvent>& audit_events,
                          absl::Time now, std::vector<int64_t>& ids) {
  for (JobRecord& record : records) {
    if (record.job.id() == 0) {
      ASSIGN_OR_RETURN(const int64_t id, InsertJob(sqlite, record.job));
      record.job.set_id(id);
    } else {
      RETURN_IF_ERROR(UpdateJob(sqlite, record));
    }
    ids.push_back(record.job.id());
  }
  for (std::size_t index = 0; index < audit_events.size(); ++index) {
    AuditEvent audit_event = audit_events[index];
    if (audit_event.subject.empty()) audit_event.subject = absl::StrCat("job ", ids.at(index));
    RETURN_IF_ERROR(AppendAuditEvent(sqlite, audit_event, now));
  }
  return absl::OkStatus();
}

}  // namespace

Scheduler::Scheduler(Database& database, std::vector<SchedulerListener*> listeners, Clock clock, Clock steady_clock,
                     const Policy& policy, Holds holds, DurationEstimator durations)
    : database_(database),
      state_(std::move(clock), std::move(steady_clock), policy, std::move(holds), std::move(durations)),
      listeners_(std::move(listeners)) {}

absl::StatusOr<std::unique_ptr<Scheduler>> Scheduler::Start(Database& database,
                                                            std::vector<SchedulerListener*> listeners, Clock clock,
                                                            const Policy& policy, Clock steady_clock) {
  ASSIGN_OR_RETURN(Holds holds, ReadHolds(database));
  ASSIGN_OR_RETURN(DurationEstimator durations, ReadDurations(database));
  ASSIGN_OR_RETURN(const std::vector<WorkerRecord> workers, ReadWorkers(database));
  ASSIGN_OR_RETURN(std::vector<JobRecord> records, ReadActiveJobs(database));
  ASSIGN_OR_RETURN(const bool has_had_workers, HasAnyAttempt(database));
  std::unique_ptr<Scheduler> owner(new Scheduler(database, std::move(listeners), std::move(clock),
                                                 std::move(steady_clock), policy, std::move(holds),
                                                 std::move(durations)));
  Scheduler* scheduler = owner.get();
  const ChangeLock lock(scheduler);
  const absl::Time now = scheduler->state_.Now();
  for (const WorkerRecord& saved : workers) scheduler->state_.registry.Restore(saved, now);
  scheduler->UpdateOfferedLayers();
  for (JobRecord& record : records) scheduler->Apply(std::move(record), now);
  if (has_had_workers) scheduler->state_.reconnect_grace_end = now + kReconnectGrace;
  return owner;
}

void Scheduler::AddListener(SchedulerListener& listener) {
  const MutexLock lock(state_.mutex);
  listeners_.push_back(&listener);
}

void Scheduler::RemoveListener(SchedulerListener& listener) {
  const MutexLock lock(state_.mutex);
  std::erase(listeners_, &listener);
}

void Scheduler::SetAutoscalerState(AutoscalerState autoscaler) {
  const MutexLock lock(state_.mutex);
  state_.autoscaler = std::move(autoscaler);
}

void Scheduler::SetStoredLayers(std::map<std::string, v1::StoredLayer> layers) {
  const ChangeLock lock(this);
  state_.inventory.stored = std::move(layers);
  state_.feasibility.Clear();
  PlaceIfPossible(state_.Now());
}

absl::Status Scheduler::Tick() {
  const ChangeLock lock(this);
  const absl::Time now = state_.Now();
  state_.registry.Tick(now);
  state_.feasibility.ClearIfLarge();
  std::vector<JobRecord> ended;
  for (const ActiveJob* active : state_.jobs.Running()) {
    if (!HasLostItsWorker(*active, now)) continue;
    const absl::Duration silence = absl::Trunc(now - active->lease_end + state_.policy.lease, absl::Seconds(1));
    const std::string failure = "nothing was heard from the worker for " + absl::FormatDuration(silence);
    ended.push_back(WithAttemptEnded(active->job, {v1::Attempt::LOST, failure}, state_.policy, now));
  }
  FailUnschedulable(ended, now);
  // Commit saves the workers, but skips a transaction that has nothing else.
  const auto force_commit = [](Sqlite&, const std::vector<int64_t>&) { return absl::OkStatus(); };
  absl::Status status =
      Commit(std::move(ended), {}, now, state_.registry.has_unsaved() ? force_commit : StoreWithJobs()).status();
  status.Update(Place(now));
  state_.ForecastIfDue(now);
  return status;
}

void Scheduler::FailUnschedulable(std::vector<JobRecord>& ended, absl::Time now) {
  std::map<EquivalenceClass, std::optional<std::string>> why_by_class;
  for (ActiveJob* active : state_.jobs.Waiting()) {
    // A worker that was started for the job leaves again before the usual wait is over.
    const bool was_declined = state_.autoscaler && state_.autoscaler->declined.contains(active->job.id()) &&
                              now >= state_.reconnect_grace_end;
    const absl::Duration wait = was_declined ? absl::ZeroDuration() : state_.policy.toolchain_wait;
    // A feasible job is checked several times in each wait, rather than every second.
    if (now - active->last_feasible_time < wait / 10) continue;
    if (state_.autoscaler && state_.autoscaler->Helps(active->job)) {
      active->last_feasible_time = now;
      continue;
    }
    const auto [entry, is_new] = why_by_class.try_emplace(active->equivalence_class);
    std::optional<std::string>& why = entry->second;
    if (is_new) why = WhyNoToolchain(*active, state_.ViewAt(now));
    if (!why) active->last_feasible_time = now;
    if (why && now - active->last_feasible_time >= wait) ended.push_back(WithToolchainFailure(active->job, *why, now));
  }
}

// A silent worker may be building on behind a broken link, so its job is not taken away to no purpose. When a network
// comes back, the first worker to connect must not get the jobs of those that are about to.
bool Scheduler::HasLostItsWorker(const ActiveJob& active, absl::Time now) {
  if (now <= active.lease_end) return false;
  if (now > active.lease_end - state_.policy.lease + state_.policy.max_silence()) return true;
  return AnyWorkerFits(active.job, state_.registry.index().available, state_.feasibility,
                       [&](const v1::Worker& worker) ABSL_EXCLUSIVE_LOCKS_REQUIRED(state_.mutex) {
                         return now - state_.registry.Find(worker.id())->online_since >=
                                3 * state_.policy.sync_interval();
                       });
}

absl::StatusOr<std::vector<int64_t>> Scheduler::Commit(std::vector<JobRecord> records,
                                                       const std::vector<AuditEvent>& audit_events, absl::Time now,
                                                       const StoreWithJobs& also) {
  std::vector<int64_t> ids;
  if (records.empty() && audit_events.empty() && !also) return ids;
  const auto mark_ending = [&](bool is_ending) ABSL_EXCLUSIVE_LOCKS_REQUIRED(state_.mutex) {
    for (const JobRecord& record : records) {
      if (ActiveJob* active = state_.jobs.Find(record.job.id())) active->is_ending = is_ending && !record.lease;
    }
  };
  // The workers go into the same transaction, so a job is never on the disk without those for whose sake it was
  // accepted.
  const std::vector<WorkerRecord> workers = state_.registry.TakeUnsaved();
  const auto store = [&](Sqlite& sqlite) {
    for (const WorkerRecord& saved : workers) RETURN_IF_ERROR(SaveWorker(sqlite, saved));
    RETURN_IF_ERROR(StoreRecords(sqlite, records, audit_events, now, ids));
    return also ? also(sqlite, ids) : absl::OkStatus();
  };
  mark_ending(true);
  absl::Status stored = WithoutStateLock([&] { return database_.Write(store); });
  mark_ending(false);
  if (!stored.ok()) {
    state_.registry.MarkUnsaved(workers);
    return stored;
  }
  now = state_.Now();  // A lease must not have run out while its job waited for the disk.
  for (JobRecord& record : records) {
    const ActiveJob* before = state_.jobs.Find(record.job.id());
    if (before == nullptr || before->job.state() != record.job.state()) LogChange(record, before == nullptr);
    Notify(&SchedulerListener::OnJobChanged, record.job);
    Apply(std::move(record), now);
  }
  return ids;
}

absl::Status Scheduler::Commit(std::vector<JobRecord> records, absl::Time now) {
  return Commit(std::move(records), {}, now).status();
}

void Scheduler::Apply(JobRecord record, absl::Time now) {
  const int64_t id = record.job.id();
  const ActiveJob* before = state_.jobs.Find(id);
  const bool was_running = before != nullptr && before->lease;
  if (was_running) std::erase_if(state_.inventory.preparing, [&](const auto& entry) { return entry.second == id; });
  if (was_running && !record.lease) {
    const v1::Attempt& attempt = *record.job.attempts().rbegin();
    state_.registry.RecordOutcome(before->lease->worker_id, id, attempt.state(), now);
    if (attempt.state() == v1::Attempt::SUCCEEDED)
      state_.durations.Record(record.job, attempt.kind(), now - before->attempt_start);
    Notify(&SchedulerListener::OnLeaseEnded, *before->lease);
    Notify(&SchedulerListener::OnAssignmentsChanged, before->lease->worker_id);
  }
  state_.is_forecast_stale = true;
  const ActiveJob* active = state_.jobs.Put(std::move(record), now);
  if (active == nullptr || !active->lease) return;
  const Lease& lease = *active->lease;
  state_.registry.AddShare(lease.worker_id, lease.share);
  if (!was_running) Notify(&SchedulerListener::OnAssignmentsChanged, lease.worker_id);
  if (active->attempt().toolchain_fingerprint().empty()) {
    for (const v1::Layer& layer : lease.supply.layers()) state_.inventory.preparing.emplace(layer.key(), id);
  } else {
    Notify(&SchedulerListener::OnCacheOpened, active->job, lease);
  }
}

absl::Status Scheduler::Place(absl::Time now) {
  if (state_.registry.index().open.empty()) return state_.placement_error = absl::OkStatus();
  // Placing changes the reservations, which must be undone if the commit fails.
  std::map<ActiveJob*, std::pair<std::string, int>> reservations;
  for (ActiveJob* active : state_.jobs.Waiting()) {
    if (!active->reserved_worker_id.empty() || active->times_overtaken > 0)
      reservations[active] = {active->reserved_worker_id, active->times_overtaken};
  }
  std::vector<JobRecord> started;
  for (Placement& placement : PlaceJobs(state_.ViewAt(now))) {
    const WorkerRegistry::WorkerState& known = *state_.registry.Find(placement.worker->id());
    Lease lease{.worker_id = known.worker.id(),
                .run_id = known.run_id,
                .token_name = known.token_name,
                .supply = std::move(placement.supply),
                .share = placement.share};
    started.push_back(WithAttemptStarted(*placement.job, RandomHex(12), std::move(lease), known.worker.name(), now));
  }
  state_.placement_error = Commit(std::move(started), now);
  if (state_.placement_error.ok()) return state_.placement_error;
  for (ActiveJob* active : state_.jobs.Waiting())
    std::tie(active->reserved_worker_id, active->times_overtaken) = reservations[active];
  return state_.placement_error;
}

}  // namespace wheelfarm
