#include "coordinator/scheduler/dispatcher.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>
#include <spdlog/spdlog.h>

#include "common/base/digest.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/spec/identity.h"
#include "coordinator/scheduler/fit.h"
#include "coordinator/scheduler/placement.h"
#include "coordinator/store/wheel_records.h"

namespace wheelfarm {
namespace {

constexpr absl::Duration kOfflineWorkersListedFor = absl::Hours(24);

std::string StateWord(const v1::Job& job) { return EnumWord(v1::Job::State_Name(job.state())); }

absl::Status Superseded() { return absl::AbortedError("the attempt no longer owns its job"); }

v1::SubmitResponse Submitted(v1::Job job, v1::SubmitResponse::Outcome outcome) {
  v1::SubmitResponse response;
  *response.mutable_job() = std::move(job);
  response.set_outcome(outcome);
  return response;
}

v1::Job NewJob(const Order& order, int build_number, absl::Time now) {
  v1::Job job;
  job.set_state(v1::Job::WAITING);
  job.set_spec_id(order.spec_id);
  *job.mutable_spec() = order.spec;
  job.set_variant(order.variant);
  *job.mutable_needs() = order.needs;
  if (order.request) *job.mutable_request() = *order.request;
  job.set_build_number(build_number);
  *job.mutable_create_time() = ToTimestamp(now);
  return job;
}

v1::Assignment AssignmentOf(const v1::Job& job, const v1::Attempt& attempt, const Lease& lease) {
  v1::Assignment assignment;
  assignment.set_attempt_id(attempt.id());
  assignment.set_job_id(job.id());
  *assignment.mutable_spec() = job.spec();
  *assignment.mutable_needs() = job.needs();
  assignment.set_variant(job.variant());
  assignment.set_build_number(job.build_number());
  assignment.set_toolchain(attempt.toolchain());
  assignment.set_toolchain_fingerprint(attempt.toolchain_fingerprint());
  assignment.set_cache_token(lease.cache_token);
  assignment.set_cache_namespace(CacheNamespace(job.spec(), attempt.toolchain_fingerprint()));
  assignment.set_most_parallel_jobs(MostParallelJobs(job));
  return assignment;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Dispatcher>> Dispatcher::Start(Database& database, Clock clock, absl::Duration lease) {
  std::unique_ptr<Dispatcher> dispatcher(new Dispatcher(database, std::move(clock), lease));
  ASSIGN_OR_RETURN(std::vector<JobRecord> records, ReadActiveJobs(database));
  for (JobRecord& record : records) dispatcher->Remember(std::move(record), dispatcher->clock_());
  return dispatcher;
}

absl::StatusOr<v1::SubmitResponse> Dispatcher::Submit(const Order& order, bool force) {
  const std::lock_guard lock(mutex_);
  const absl::Time now = clock_();
  ASSIGN_OR_RETURN(const std::vector<v1::Wheel> wheels, WheelsOfSpec(database_, order.spec_id));
  if (!wheels.empty() && !force) {
    ASSIGN_OR_RETURN(v1::Job built, ReadJob(database_, wheels.front().job_id()));
    return Submitted(std::move(built), v1::SubmitResponse::ALREADY_BUILT);
  }
  if (const ActiveJob* active = Find(job_by_spec_, order.spec_id)) {
    return Submitted(Describe(active->job), v1::SubmitResponse::JOINED);
  }
  v1::Job job = NewJob(order, static_cast<int>(wheels.size()) + 1, now);
  if (IsImport(order.spec)) {  // Its owner is waiting for the verdict, and loses nothing by trying again later.
    if (const Wait wait = ExplainWait(job, WorkerList()); wait.blocked)
      return absl::FailedPreconditionError(wait.reason);
  }
  ASSIGN_OR_RETURN(const int64_t id, InsertJob(database_, job));
  job.set_id(id);
  spdlog::info("job {} is {} {}+{}", id, job.spec().package(), job.spec().version(), job.variant());
  Remember({std::move(job), std::nullopt}, now);
  PlaceOrWarn(now);
  return Submitted(Describe(jobs_.at(id).job), v1::SubmitResponse::CREATED);
}

absl::StatusOr<v1::Job> Dispatcher::GetJob(int64_t id) {
  {
    const std::lock_guard lock(mutex_);
    if (const auto found = jobs_.find(id); found != jobs_.end()) return Describe(found->second.job);
  }
  return ReadJob(database_, id);
}

absl::Status Dispatcher::Cancel(int64_t id) {
  const std::lock_guard lock(mutex_);
  if (const auto found = jobs_.find(id); found != jobs_.end()) {
    const absl::Time now = clock_();
    return Commit(WithJobCancelled(found->second.job, now), now);
  }
  ASSIGN_OR_RETURN(const v1::Job job, ReadJob(database_, id));
  if (job.state() == v1::Job::CANCELLED) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat("job ", id, " has already ", StateWord(job), "; there is nothing to cancel"));
}

std::vector<v1::Worker> Dispatcher::Workers() {
  const std::lock_guard lock(mutex_);
  std::vector<v1::Worker> workers;
  for (const v1::Worker* worker : WorkerList()) workers.push_back(*worker);
  return workers;
}

int64_t Dispatcher::AwaitChange(int64_t job_id, int64_t seen, absl::Duration timeout) {
  constexpr int64_t kEnded = -1;
  std::unique_lock lock(mutex_);
  const auto revision = [&] { return jobs_.contains(job_id) ? jobs_.at(job_id).revision : kEnded; };
  job_changed_.wait_for(lock, absl::ToChronoNanoseconds(timeout), [&] { return revision() != seen; });
  return revision();
}

absl::Status Dispatcher::Sync(const v1::SyncRequest& request) {
  const std::lock_guard lock(mutex_);
  const absl::Time now = clock_();
  const std::string& id = request.worker().id();
  KnownWorker& known = workers_[id];
  const bool same_run = known.run_id == request.run_id();
  if (same_run && known.has_left) return absl::OkStatus();  // A call that its own goodbye overtook.
  if (!same_run && known.worker.online()) {
    return absl::AlreadyExistsError(
        "a worker with this state directory's id is connected; if the directory is a copy, delete its file 'id'");
  }
  if (ActiveJob* held = Find(job_by_worker_, id)) {
    held->lease_end = now + lease_;
    if (held->lease->run_id != request.run_id()) {
      RETURN_IF_ERROR(Commit(WithAttemptEnded(held->job, {v1::Attempt::LOST, "the worker restarted"}, now), now));
    } else if (request.leaving()) {
      RETURN_IF_ERROR(
          Commit(WithAttemptEnded(held->job, {v1::Attempt::HANDED_BACK, "the worker was shut down"}, now), now));
    }
  }
  if (!same_run) spdlog::info("worker {} has joined", request.worker().name());
  // A worker whose attempt is over stays busy until it says that it has stopped, and how much disk that left it.
  const int64_t job_id = job_by_worker_.contains(id) ? job_by_worker_.at(id) : request.worker().job_id();
  known = {.worker = request.worker(), .run_id = request.run_id(), .has_left = request.leaving()};
  known.worker.set_online(!request.leaving());
  known.worker.set_job_id(job_id);
  *known.worker.mutable_last_contact_time() = ToTimestamp(now);
  if (known.worker.job_id() == 0) PlaceOrWarn(now);
  return absl::OkStatus();
}

std::optional<v1::Assignment> Dispatcher::AwaitAssignment(const v1::SyncRequest& request, absl::Duration timeout) {
  std::unique_lock lock(mutex_);
  const ActiveJob* held = nullptr;
  lease_changed_.wait_for(lock, absl::ToChronoNanoseconds(timeout), [&] {
    held = Find(job_by_worker_, request.worker().id());
    if (held != nullptr && held->lease->run_id != request.run_id()) held = nullptr;
    return held == nullptr ? !request.attempt_id().empty() : held->attempt().id() != request.attempt_id();
  });
  if (held == nullptr) return std::nullopt;
  return AssignmentOf(held->job, held->attempt(), *held->lease);
}

void Dispatcher::Disconnect(const v1::SyncRequest& request) {
  const std::lock_guard lock(mutex_);
  const auto found = workers_.find(request.worker().id());
  if (found != workers_.end() && found->second.run_id == request.run_id()) found->second.worker.set_online(false);
}

absl::StatusOr<v1::Job> Dispatcher::JobOfAttempt(const std::string& attempt_id) {
  const std::lock_guard lock(mutex_);
  if (const ActiveJob* active = Find(job_by_attempt_, attempt_id)) return active->job;
  return Superseded();
}

void Dispatcher::NoteProgress(const std::string& attempt_id, const v1::Progress& progress) {
  const std::lock_guard lock(mutex_);
  if (ActiveJob* active = Find(job_by_attempt_, attempt_id)) {
    *active->job.mutable_attempts()->rbegin()->mutable_progress() = progress;
    active->revision = ++last_revision_;
    job_changed_.notify_all();
  }
}

absl::Status Dispatcher::EndAttempt(const std::string& attempt_id, AttemptEnd end) {
  const std::lock_guard lock(mutex_);
  const ActiveJob* active = Find(job_by_attempt_, attempt_id);
  if (active == nullptr) {
    ASSIGN_OR_RETURN(const v1::Attempt::State recorded, ReadAttemptState(database_, attempt_id));
    return recorded == end.state ? absl::OkStatus() : Superseded();
  }
  end.could_go_elsewhere = absl::c_any_of(WorkerList(), [&](const v1::Worker* worker) {
    return worker->online() && worker->name() != active->attempt().worker_name() &&
           FitOf(active->job, *worker).toolchain != nullptr;
  });
  const absl::Time now = clock_();
  RETURN_IF_ERROR(Commit(WithAttemptEnded(active->job, std::move(end), now), now));
  PlaceOrWarn(now);
  return absl::OkStatus();
}

std::optional<std::string> Dispatcher::CacheNamespace(const std::string& cache_token) {
  const std::lock_guard lock(mutex_);
  if (const ActiveJob* active = Find(job_by_cache_token_, cache_token))
    return wheelfarm::CacheNamespace(active->job.spec(), active->attempt().toolchain_fingerprint());
  return std::nullopt;
}

absl::Status Dispatcher::Tick() {
  const std::lock_guard lock(mutex_);
  const absl::Time now = clock_();
  const auto silence = [&](const KnownWorker& known) { return now - FromTimestamp(known.worker.last_contact_time()); };
  std::erase_if(workers_, [&](const auto& entry) { return silence(entry.second) > kOfflineWorkersListedFor; });
  for (auto& [id, known] : workers_) {
    if (silence(known) > 3 * sync_interval()) known.worker.set_online(false);
  }
  std::vector<JobRecord> expired;
  for (const auto& [worker_id, job_id] : job_by_worker_) {
    if (const ActiveJob& active = jobs_.at(job_id); active.lease_end < now) {
      const std::string failure = "nothing was heard from the worker for " + absl::FormatDuration(lease_);
      expired.push_back(WithAttemptEnded(active.job, {v1::Attempt::LOST, failure}, now));
    }
  }
  for (JobRecord& record : expired) RETURN_IF_ERROR(Commit(std::move(record), now));
  return Place(now);
}

absl::Status Dispatcher::Commit(JobRecord record, absl::Time now) {
  RETURN_IF_ERROR(UpdateJob(database_, record));
  const v1::Job& job = record.job;
  spdlog::info("job {}: {}{}", job.id(), StateWord(job),
               record.lease ? " on " + job.attempts().rbegin()->worker_name() : "");
  Forget(job.id());
  if (!job.has_end_time()) Remember(std::move(record), now);
  job_changed_.notify_all();
  lease_changed_.notify_all();
  return absl::OkStatus();
}

void Dispatcher::Remember(JobRecord record, absl::Time now) {
  const int64_t id = record.job.id();
  const ActiveJob& active = jobs_[id] = {std::move(record), now + lease_, ++last_revision_};
  job_by_spec_[active.job.spec_id()] = id;
  if (!active.lease) return;
  job_by_attempt_[active.attempt().id()] = id;
  job_by_worker_[active.lease->worker_id] = id;
  job_by_cache_token_[active.lease->cache_token] = id;
  if (const auto found = workers_.find(active.lease->worker_id); found != workers_.end())
    found->second.worker.set_job_id(id);
}

void Dispatcher::Forget(int64_t job_id) {
  const ActiveJob active = std::move(jobs_.extract(job_id).mapped());
  job_by_spec_.erase(active.job.spec_id());
  if (!active.lease) return;
  job_by_attempt_.erase(active.attempt().id());
  job_by_worker_.erase(active.lease->worker_id);
  job_by_cache_token_.erase(active.lease->cache_token);
}

absl::Status Dispatcher::Place(absl::Time now) {
  std::vector<const v1::Job*> waiting;
  for (const auto& [id, active] : jobs_) {
    if (!active.lease) waiting.push_back(&active.job);
  }
  for (const Placement& placement : PlaceJobs(waiting, WorkerList())) {
    const v1::Worker& worker = *placement.worker;
    Lease lease{.worker_id = worker.id(), .run_id = workers_.at(worker.id()).run_id, .cache_token = RandomHex(32)};
    RETURN_IF_ERROR(Commit(
        WithAttemptStarted(*placement.job, RandomHex(12), std::move(lease), worker.name(), *placement.toolchain, now),
        now));
  }
  return absl::OkStatus();
}

// The caller's own change is committed and must be acknowledged. The next Tick tries the placement again.
void Dispatcher::PlaceOrWarn(absl::Time now) {
  if (const absl::Status status = Place(now); !status.ok()) spdlog::warn("cannot place jobs: {}", status.ToString());
}

Dispatcher::ActiveJob* Dispatcher::Find(const std::map<std::string, int64_t>& index, const std::string& key) {
  const auto found = index.find(key);
  return found == index.end() ? nullptr : &jobs_.at(found->second);
}

std::vector<const v1::Worker*> Dispatcher::WorkerList() const {
  std::vector<const v1::Worker*> workers;
  for (const auto& [id, known] : workers_) {
    if (!known.has_left) workers.push_back(&known.worker);
  }
  return workers;
}

v1::Job Dispatcher::Describe(const v1::Job& job) const {
  v1::Job described = job;
  if (job.state() != v1::Job::WAITING) return described;
  const Wait wait = ExplainWait(job, WorkerList());
  described.set_waiting_reason(wait.reason);
  described.set_blocked(wait.blocked);
  return described;
}

}  // namespace wheelfarm
