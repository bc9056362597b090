// The dispatcher's core: committing, placing, and the passing of time.
#include "coordinator/scheduler/scheduler.h"

#include <absl/strings/str_cat.h>
#include <spdlog/spdlog.h>

#include "common/base/digest.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/spec/identity.h"
#include "coordinator/scheduler/placement.h"
#include "coordinator/scheduler/wait_reason.h"

namespace wheelfarm {
namespace {

// A longer queue's forecast is made on a tick, and not for whoever asks.
constexpr std::size_t kMaxQueueForecastAtOnce = 200;
constexpr absl::Duration kBetweenLongForecasts = absl::Seconds(3);
// A worker tries to connect every three seconds, and a thousand take some more.
constexpr absl::Duration kReconnectGrace = absl::Seconds(10);
constexpr absl::Duration kForecastLasts = absl::Seconds(30);
constexpr absl::Duration kSmallestJump = absl::Milliseconds(250);

void Log(const JobRecord& record, bool is_new) {
  const v1::Job& job = record.job;
  if (is_new) {
    spdlog::info("job {} is {}{} {}+{}", job.id(), job.gpu_check_of().empty() ? "" : "the GPU check of ",
                 job.spec().package(), job.spec().version(), job.variant());
  } else {
    spdlog::info("job {}: {}{}", job.id(), EnumWord(v1::Job::State_Name(job.state())),
                 record.lease ? " on " + job.attempts().rbegin()->worker_name() : "");
  }
}

// Adds each record's id to `ids`.
absl::Status Store(Sqlite& sqlite, std::vector<JobRecord>& records, const std::vector<AuditEvent>& audit_events,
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

Scheduler::Scheduler(Database& database, CacheGrants& grants, Clock clock, Clock steady, const Policy& policy,
                     Holds holds, DurationEstimator durations)
    : database_(database),
      grants_(grants),
      clock_(std::move(clock)),
      steady_(std::move(steady)),
      policy_(policy),
      skew_(steady_ ? clock_() - steady_() : absl::ZeroDuration()),
      registry_(policy_, std::move(holds)),
      durations_(std::move(durations)) {}

absl::StatusOr<std::unique_ptr<Scheduler>> Scheduler::Start(Database& database, CacheGrants& grants, Clock clock,
                                                            const Policy& policy, Clock steady) {
  ASSIGN_OR_RETURN(Holds holds, ReadHolds(database));
  ASSIGN_OR_RETURN(DurationEstimator durations, DurationEstimator::Read(database));
  std::unique_ptr<Scheduler> scheduler(new Scheduler(database, grants, std::move(clock), std::move(steady), policy,
                                                     std::move(holds), std::move(durations)));
  ASSIGN_OR_RETURN(const std::vector<SavedWorker> workers, ReadWorkers(database));
  for (const SavedWorker& saved : workers) scheduler->registry_.Remember(saved, scheduler->clock_());
  scheduler->UpdateOffers();
  ASSIGN_OR_RETURN(std::vector<JobRecord> records, ReadActiveJobs(database));
  for (JobRecord& record : records) scheduler->Apply(std::move(record), scheduler->clock_());
  RETURN_IF_ERROR(database.Query("SELECT 1 FROM attempts LIMIT 1", {}, [&](SqlRow&) {
    scheduler->reconnect_grace_end_ = scheduler->clock_() + kReconnectGrace;
  }));
  return scheduler;
}

absl::Time Scheduler::Now() {
  const absl::Time now = clock_();
  const absl::Duration jump = steady_ ? now - steady_() - skew_ : absl::ZeroDuration();
  if (absl::AbsDuration(jump) < kSmallestJump) return now;
  skew_ += jump;
  jobs_.ShiftTimes(jump);
  registry_.ShiftTimes(jump);
  reconnect_grace_end_ += jump;
  forecast_time_ += jump;
  return now;
}

void Scheduler::SetStoredLayers(std::map<std::string, v1::StoredLayer> layers) {
  const ChangeLock lock(*this);
  inventory_.stored = std::move(layers);
  fits_.Clear();
  PlaceIfPossible(Now());
}

absl::Status Scheduler::Tick() {
  const ChangeLock lock(*this);
  const absl::Time now = Now();
  registry_.Tick(now);
  fits_.ClearIfLarge();
  std::vector<JobRecord> ended;
  for (const ActiveJob* active : jobs_.Running()) {
    if (!HasLostItsWorker(*active, now)) continue;
    const absl::Duration silence = absl::Trunc(now - active->lease_end + policy_.lease, absl::Seconds(1));
    const std::string failure = "nothing was heard from the worker for " + absl::FormatDuration(silence);
    ended.push_back(WithAttemptEnded(active->job, {v1::Attempt::LOST, failure}, policy_, now));
  }
  FailUnschedulable(ended, now);
  const auto save_workers = [](Sqlite&, const std::vector<int64_t>&) { return absl::OkStatus(); };
  absl::Status status =
      Commit(std::move(ended), {}, now, registry_.has_unsaved() ? save_workers : StoreWithJobs()).status();
  status.Update(Place(now));
  if (now - forecast_time_ >= (is_forecast_stale_ ? kBetweenLongForecasts : kForecastLasts)) {
    Forecast(ViewAt(now));
    is_forecast_stale_ = false;
    forecast_time_ = now;
  }
  return status;
}

void Scheduler::FailUnschedulable(std::vector<JobRecord>& ended, absl::Time now) {
  std::map<Kind, std::optional<std::string>> why_by_kind;
  for (ActiveJob* active : jobs_.Waiting()) {
    // A worker that was started for it leaves again before the usual wait is over.
    const bool was_passed_over =
        autoscaler_ && autoscaler_->unfit.contains(active->job.id()) && now >= reconnect_grace_end_;
    const absl::Duration wait = was_passed_over ? absl::ZeroDuration() : policy_.toolchain_wait;
    // One with hope is asked several times in each wait, rather than every second.
    if (now - active->last_feasible_time < wait / 10) continue;
    if (autoscaler_ && autoscaler_->Helps(active->job)) {
      active->last_feasible_time = now;
      continue;
    }
    const auto [entry, is_new] = why_by_kind.try_emplace(active->kind);
    std::optional<std::string>& why = entry->second;
    if (is_new) why = WhyNoToolchain(*active, ViewAt(now));
    if (!why) active->last_feasible_time = now;
    if (why && now - active->last_feasible_time >= wait) ended.push_back(WithoutToolchain(active->job, *why, now));
  }
}

// A silent worker may be building on behind a broken link, so its job is not taken away to no purpose. When a network
// comes back, the first worker to connect must not get the jobs of those that are about to.
bool Scheduler::HasLostItsWorker(const ActiveJob& active, absl::Time now) {
  if (now <= active.lease_end) return false;
  if (now > active.lease_end - policy_.lease + policy_.max_silence()) return true;
  return SomeWorkerFits(active.job, registry_.index().available, fits_, [&](const v1::Worker& worker) {
    return now - registry_.Find(worker.id())->online_since >= 3 * policy_.sync_interval();
  });
}

absl::StatusOr<std::vector<int64_t>> Scheduler::Commit(std::vector<JobRecord> records,
                                                       const std::vector<AuditEvent>& audit_events, absl::Time now,
                                                       const StoreWithJobs& also) {
  std::vector<int64_t> ids;
  if (records.empty() && audit_events.empty() && !also) return ids;
  const auto mark_ending = [&](bool is_ending) {
    for (const JobRecord& record : records) {
      if (ActiveJob* active = jobs_.Find(record.job.id())) active->is_ending = is_ending && !record.lease;
    }
  };
  // So a job is never on the disk without the workers for whose sake it was accepted.
  const std::vector<SavedWorker> workers = registry_.TakeUnsaved();
  const auto store = [&](Sqlite& sqlite) {
    for (const SavedWorker& saved : workers) RETURN_IF_ERROR(SaveWorker(sqlite, saved));
    RETURN_IF_ERROR(Store(sqlite, records, audit_events, now, ids));
    return also ? also(sqlite, ids) : absl::OkStatus();
  };
  mark_ending(true);
  absl::Status stored = AwaitDisk([&] { return database_.Write(store); });
  mark_ending(false);
  if (!stored.ok()) {
    registry_.HandBack(workers);
    return stored;
  }
  now = Now();  // A lease must not have run out while its job waited for the disk.
  for (JobRecord& record : records) {
    const ActiveJob* before = jobs_.Find(record.job.id());
    if (before == nullptr || before->job.state() != record.job.state()) Log(record, before == nullptr);
    if (on_job_change_) on_job_change_(record.job);
    Apply(std::move(record), now);
  }
  return ids;
}

absl::Status Scheduler::Commit(std::vector<JobRecord> records, absl::Time now) {
  return Commit(std::move(records), {}, now).status();
}

void Scheduler::Apply(JobRecord record, absl::Time now) {
  const int64_t id = record.job.id();
  const ActiveJob* before = jobs_.Find(id);
  const bool was_running = before != nullptr && before->lease;
  if (was_running) std::erase_if(inventory_.preparing, [&](const auto& entry) { return entry.second == id; });
  if (was_running && !record.lease) OnAttemptEnded(*before, record.job, now);
  is_forecast_stale_ = true;
  const ActiveJob* active = jobs_.Put(std::move(record), now);
  if (active == nullptr || !active->lease) return;
  const Lease& lease = *active->lease;
  registry_.AddShare(lease.worker_id, lease.share);
  if (!was_running && on_assignments_changed_) on_assignments_changed_(lease.worker_id);
  if (const std::string& fingerprint = active->attempt().toolchain_fingerprint(); fingerprint.empty()) {
    for (const v1::Layer& layer : lease.supply.layers()) inventory_.preparing.emplace(layer.key(), id);
  } else {
    const std::vector<std::string> names = CacheNamespaces(active->job.spec(), fingerprint);
    grants_.Admit(lease.cache_token_sha256, {names.front(), names.size() > 1 ? names.back() : "", id});
  }
}

void Scheduler::OnAttemptEnded(const ActiveJob& before, const v1::Job& after, absl::Time now) {
  const v1::Attempt& attempt = *after.attempts().rbegin();
  grants_.Dismiss(before.lease->cache_token_sha256);
  registry_.RecordOutcome(before.lease->worker_id, after.id(), attempt.state(), now);
  if (attempt.state() == v1::Attempt::SUCCEEDED) durations_.Note(after, attempt.kind(), now - before.attempt_start);
  if (on_assignments_changed_) on_assignments_changed_(before.lease->worker_id);
}

absl::Status Scheduler::Place(absl::Time now) {
  if (registry_.index().open.empty()) return placing_ = absl::OkStatus();
  // Placing changes which workers are kept for which jobs, and that is undone if nothing starts.
  std::map<ActiveJob*, std::pair<std::string, int>> keeps;
  for (ActiveJob* active : jobs_.Waiting()) {
    if (!active->reserved_worker_id.empty() || active->times_overtaken > 0)
      keeps[active] = {active->reserved_worker_id, active->times_overtaken};
  }
  std::vector<JobRecord> started;
  for (Placement& placement : PlaceJobs(ViewAt(now))) {
    const WorkerRegistry::WorkerState& member = *registry_.Find(placement.worker->id());
    Lease lease{.worker_id = member.worker.id(),
                .run_id = member.run_id,
                .token_name = member.token_name,
                .supply = std::move(placement.supply),
                .share = placement.share};
    started.push_back(WithAttemptStarted(*placement.job, RandomHex(12), std::move(lease), member.worker.name(), now));
  }
  placing_ = Commit(std::move(started), now);
  if (placing_.ok()) return placing_;
  for (ActiveJob* active : jobs_.Waiting())
    std::tie(active->reserved_worker_id, active->times_overtaken) = keeps[active];
  return placing_;
}

void Scheduler::ForecastIfShort(absl::Time now) {
  if (jobs_.size() <= kMaxQueueForecastAtOnce && std::exchange(is_forecast_stale_, false)) Forecast(ViewAt(now));
}

v1::Job Scheduler::Describe(const ActiveJob& active, absl::Time now) {
  v1::Job job = active.job;
  absl::Time end = absl::InfiniteFuture();
  if (active.lease) {
    const WorkerRegistry::WorkerState* member = registry_.Find(active.lease->worker_id);
    job.set_worker_absent(member == nullptr || !member->worker.online());
    if (!job.worker_absent()) end = durations_.ExpectedEnd(job, now);
  } else {
    ForecastIfShort(now);
    Wait wait = ExplainWait(active, ViewAt(now));
    if (autoscaler_ && wait.wants_worker) {
      wait.reason = absl::StrCat(wait.reason, "; ", autoscaler_->NoteFor(job));
      wait.blocked = wait.blocked && !autoscaler_->Helps(job);
    } else if (!wait.advice.empty()) {
      wait.reason = absl::StrCat(wait.reason, "; ", wait.advice);
    }
    job.set_waiting_reason(wait.is_in_line && !placing_.ok() ? std::string(placing_.message()) : wait.reason);
    job.set_blocked(wait.blocked);
    job.set_queue_position(active.position);
    if (wait.is_in_line && active.expected_start != absl::InfiniteFuture()) {
      *job.mutable_expected_start_time() = ToTimestamp(active.expected_start);
      end = active.expected_start + durations_.Usual(job);
    }
  }
  if (end != absl::InfiniteFuture()) job.mutable_expected_end_time()->set_seconds(absl::ToUnixSeconds(end));
  return job;
}

}  // namespace wheelfarm
