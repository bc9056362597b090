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
#include "coordinator/scheduler/stand_ins.h"
#include "coordinator/store/wheel_records.h"

namespace wheelfarm {
namespace {

constexpr absl::Duration kOfflineWorkersListedFor = absl::Hours(24);

std::string StateWord(const v1::Job& job) { return EnumWord(v1::Job::State_Name(job.state())); }

absl::Status Superseded() { return absl::AbortedError("the attempt no longer owns its job"); }

// A build, its preflight and the GPU check of each of its wheels are different jobs.
std::string WorkKey(const v1::Job& job) {
  return absl::StrCat(job.spec_id(), job.preflight() ? " preflight " : " ", job.gpu_check_of());
}

// The database keeps the needs of the build, for a job that repeats it.
v1::Job AsItIsPlaced(v1::Job job) {
  const bool is_building = job.state() == v1::Job::RUNNING && job.attempts().rbegin()->kind() == v1::Attempt::BUILD;
  if (job.has_kept_wheel() && !is_building) *job.mutable_needs() = NeedsForChecks(job.needs(), job.kept_wheel());
  return job;
}

void AddShare(const v1::Share& share, v1::Worker& worker) {
  if (absl::c_none_of(worker.shares(), [&](const v1::Share& other) { return other.job_id() == share.job_id(); }))
    *worker.add_shares() = share;
}

std::set<std::string> OfferedKeys(const std::vector<const v1::Worker*>& workers) {
  std::set<std::string> keys;
  for (const v1::Worker* worker : workers) {
    for (const v1::Layer& entry : worker->folder()) keys.insert(entry.key());
  }
  return keys;
}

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
  job.set_preflight(order.preflight);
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
  *assignment.mutable_supply() = lease.supply;
  *assignment.mutable_share() = lease.share;
  assignment.set_preflight(job.preflight());
  assignment.set_attempt_number(attempt.number());
  assignment.set_most_parallel_jobs(MostParallelJobs(job));
  if (attempt.kind() == v1::Attempt::VERIFY) *assignment.mutable_kept_wheel() = job.kept_wheel();
  assignment.set_only_gpu_check(!job.gpu_check_of().empty());
  return assignment;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Dispatcher>> Dispatcher::Start(Database& database, CacheGrants& grants, Clock clock,
                                                              Times times) {
  std::unique_ptr<Dispatcher> dispatcher(new Dispatcher(database, grants, std::move(clock), times));
  ASSIGN_OR_RETURN(std::vector<JobRecord> records, ReadActiveJobs(database));
  for (JobRecord& record : records) dispatcher->Remember(std::move(record), dispatcher->clock_());
  return dispatcher;
}

absl::StatusOr<v1::SubmitResponse> Dispatcher::Submit(const Order& order, bool force,
                                                      const std::optional<Leftover>& leftover) {
  const std::string family_id = FamilyId(order.spec);
  const std::lock_guard lock(mutex_);
  const absl::Time now = clock_();
  ASSIGN_OR_RETURN(const std::vector<v1::Wheel> family, WheelsOfFamily(database_, family_id));
  if (const v1::Wheel* answer = force ? nullptr : FindAnswer(order, family)) {
    ASSIGN_OR_RETURN(v1::Job built, ReadJob(database_, answer->job_id()));
    return Submitted(std::move(built), answer->spec_id() == order.spec_id ? v1::SubmitResponse::ALREADY_BUILT
                                                                          : v1::SubmitResponse::COVERED);
  }
  ASSIGN_OR_RETURN(const int build_number, NextBuildNumber(database_, order.spec_id));
  v1::Job job = NewJob(order, build_number, now);
  if (const ActiveJob* active = Find(job_by_spec_, WorkKey(job)))
    return Submitted(Describe(active->job), v1::SubmitResponse::JOINED);
  if (leftover && leftover->build_number == build_number) *job.mutable_kept_wheel() = leftover->wheel;
  if (const std::optional<std::string> why =
          WhyNoToolchain(AsItIsPlaced(job), WorkerList(/*with_those_that_left=*/true), stock_)) {
    return absl::FailedPreconditionError(*why);
  }
  if (IsImport(order.spec)) {  // Its owner is waiting for the verdict, and loses nothing by trying again later.
    if (const Wait wait = ExplainWait(job, WorkerList(), stock_); wait.blocked)
      return absl::FailedPreconditionError(wait.reason);
  }
  return Create(std::move(job), now);
}

absl::StatusOr<v1::SubmitResponse> Dispatcher::StartGpuCheck(const v1::Job& built) {
  const std::lock_guard lock(mutex_);
  const absl::Time now = clock_();
  const v1::Wheel& wheel = built.wheel();
  if (wheel.state() == v1::Wheel::REMOVED) {
    return absl::FailedPreconditionError(
        absl::StrCat("wheel ", wheel.id(), " was removed; 'wheelfarm rebuild ", wheel.id(), "' builds another"));
  }
  v1::Job job = NewJob({built.spec(), built.spec_id(), built.variant(), built.needs()}, built.build_number(), now);
  job.set_gpu_check_of(wheel.id());
  v1::KeptWheel& kept = *job.mutable_kept_wheel();
  *kept.mutable_file() = wheel.file();
  kept.set_filename(wheel.filename());
  kept.set_glibc(wheel.requirements().glibc());
  if (const ActiveJob* active = Find(job_by_spec_, WorkKey(job)))
    return Submitted(Describe(active->job), v1::SubmitResponse::JOINED);
  if (const v1::Job placed = AsItIsPlaced(job); !SomeWorkerFits(placed))
    return absl::FailedPreconditionError(ExplainWait(placed, WorkerList(), stock_).reason);
  return Create(std::move(job), now);
}

absl::Status Dispatcher::DropHopelessGpuChecks() {
  const std::lock_guard lock(mutex_);
  const absl::Time now = clock_();
  std::vector<JobRecord> dropped;
  for (const auto& [id, active] : jobs_) {
    if (!active.job.gpu_check_of().empty() && !active.lease && !SomeWorkerFits(active.job))
      dropped.push_back(WithJobCancelled(active.job, now));
  }
  for (JobRecord& record : dropped) RETURN_IF_ERROR(Commit(std::move(record), now));
  return absl::OkStatus();
}

absl::StatusOr<v1::SubmitResponse> Dispatcher::Create(v1::Job job, absl::Time now) {
  ASSIGN_OR_RETURN(const int64_t id, InsertJob(database_, job));
  job.set_id(id);
  spdlog::info("job {} is {}{} {}+{}", id, job.gpu_check_of().empty() ? "" : "the GPU check of ", job.spec().package(),
               job.spec().version(), job.variant());
  Remember({std::move(job), std::nullopt}, now);
  PlaceOrWarn(now);
  return Submitted(Describe(jobs_.at(id).job), v1::SubmitResponse::CREATED);
}

bool Dispatcher::SomeWorkerFits(const v1::Job& job) const {
  return absl::c_any_of(
      WorkerList(), [&](const v1::Worker* worker) { return worker->online() && FitOf(job, *worker, stock_).supply; });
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

std::vector<v1::Worker> Dispatcher::OnlineWorkersWithGpus() {
  const std::lock_guard lock(mutex_);
  std::vector<v1::Worker> workers;
  for (const v1::Worker* worker : WorkerList()) {
    if (!worker->online() || worker->machine().gpus().empty()) continue;
    workers.emplace_back().set_id(worker->id());
    *workers.back().mutable_machine() = worker->machine();
  }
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
  for (const int64_t job_id : JobsOn(id)) {
    ActiveJob& held = jobs_.at(job_id);
    held.lease_end = now + times_.lease;
    if (held.lease->run_id != request.run_id()) {
      RETURN_IF_ERROR(Commit(WithAttemptEnded(held.job, {v1::Attempt::LOST, "the worker restarted"}, now), now));
    } else if (request.leaving()) {
      RETURN_IF_ERROR(
          Commit(WithAttemptEnded(held.job, {v1::Attempt::HANDED_BACK, "the worker was shut down"}, now), now));
    }
  }
  if (!same_run) spdlog::info("worker {} has joined", request.worker().name());

  // An attempt that is over keeps its share until the worker says that it has stopped, and how much disk that left it.
  const bool has_folder = !known.worker.folder().empty() || !request.worker().folder().empty();
  known = {.worker = request.worker(), .run_id = request.run_id(), .has_left = request.leaving()};
  known.worker.set_online(!request.leaving());
  for (const int64_t job_id : JobsOn(id)) AddShare(jobs_.at(job_id).lease->share, known.worker);
  *known.worker.mutable_last_contact_time() = ToTimestamp(now);
  if (has_folder) stock_.offered = OfferedKeys(WorkerList(/*with_those_that_left=*/true));
  PlaceOrWarn(now);
  return absl::OkStatus();
}

Dispatcher::Orders Dispatcher::AwaitOrders(const v1::SyncRequest& request, absl::Duration timeout) {
  const std::set<std::string> running(request.attempt_ids().begin(), request.attempt_ids().end());
  std::unique_lock lock(mutex_);
  std::vector<int64_t> held;
  Orders orders;
  orders.is_news = lease_changed_.wait_for(lock, absl::ToChronoNanoseconds(timeout), [&] {
    held = JobsOn(request.worker().id());
    std::erase_if(held, [&](int64_t id) { return jobs_.at(id).lease->run_id != request.run_id(); });
    return held.size() != running.size() ||
           absl::c_any_of(held, [&](int64_t id) { return !running.contains(jobs_.at(id).attempt().id()); });
  });
  for (const int64_t id : held) {
    const ActiveJob& active = jobs_.at(id);
    *orders.response.add_assignments() = AssignmentOf(active.job, active.attempt(), *active.lease);
  }
  return orders;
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

absl::Status Dispatcher::KeepWheel(const std::string& attempt_id, const v1::KeptWheel& wheel) {
  const std::lock_guard lock(mutex_);
  const ActiveJob* active = Find(job_by_attempt_, attempt_id);
  if (active == nullptr) return Superseded();
  if (active->job.has_kept_wheel()) return absl::OkStatus();  // A repeat of the call overtook it.
  JobRecord record{active->job, active->lease};
  *record.job.mutable_kept_wheel() = wheel;
  return Commit(std::move(record), clock_());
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
           FitOf(active->job, *worker, stock_).supply;
  });
  const absl::Time now = clock_();
  RETURN_IF_ERROR(Commit(WithAttemptEnded(active->job, std::move(end), now), now));
  PlaceOrWarn(now);
  return absl::OkStatus();
}

absl::StatusOr<v1::OpenCacheResponse> Dispatcher::OpenCache(const std::string& attempt_id,
                                                            const std::string& fingerprint) {
  const std::lock_guard lock(mutex_);
  const ActiveJob* active = Find(job_by_attempt_, attempt_id);
  if (active == nullptr) return Superseded();
  const std::string recorded = active->attempt().toolchain_fingerprint();
  if (!IsPlainName(fingerprint) || (!recorded.empty() && recorded != fingerprint)) {
    return absl::InvalidArgumentError("an attempt has one fingerprint, of 1 to 64 letters and digits");
  }
  v1::OpenCacheResponse response;
  for (const std::string& name : CacheNamespaces(active->job.spec(), fingerprint)) response.add_namespaces(name);
  response.set_authorization("Bearer " + active->lease->cache_token);
  if (!recorded.empty()) return response;
  JobRecord record{active->job, active->lease};
  record.job.mutable_attempts()->rbegin()->set_toolchain_fingerprint(fingerprint);
  const absl::Time now = clock_();
  RETURN_IF_ERROR(Commit(std::move(record), now));
  PlaceOrWarn(now);  // It prepares no more, whether or not its layers could be stored.
  return response;
}

void Dispatcher::SetStoredLayers(std::map<std::string, v1::StoredLayer> layers) {
  const std::lock_guard lock(mutex_);
  stock_.stored = std::move(layers);
  PlaceOrWarn(clock_());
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
  const std::vector<const v1::Worker*> all_workers = WorkerList(/*with_those_that_left=*/true);
  for (auto& [id, active] : jobs_) {
    if (active.lease && active.lease_end < now) {
      const std::string failure = "nothing was heard from the worker for " + absl::FormatDuration(times_.lease);
      expired.push_back(WithAttemptEnded(active.job, {v1::Attempt::LOST, failure}, now));
    }
    // It is asked several times in each wait, rather than every second.
    if (active.lease || now - active.last_hope < times_.toolchain_wait / 10) continue;
    const std::optional<std::string> why = WhyNoToolchain(active.job, all_workers, stock_);
    if (!why) active.last_hope = now;
    if (why && now - active.last_hope >= times_.toolchain_wait)
      expired.push_back(WithoutToolchain(active.job, *why, now));
  }
  for (JobRecord& record : expired) RETURN_IF_ERROR(Commit(std::move(record), now));
  return Place(now);
}

absl::Status Dispatcher::Commit(JobRecord record, absl::Time now) {
  RETURN_IF_ERROR(UpdateJob(database_, record));
  const v1::Job& job = record.job;
  if (job.state() != jobs_.at(job.id()).job.state()) {
    spdlog::info("job {}: {}{}", job.id(), StateWord(job),
                 record.lease ? " on " + job.attempts().rbegin()->worker_name() : "");
  }
  Forget(job.id());
  if (!job.has_end_time()) Remember(std::move(record), now);
  job_changed_.notify_all();
  lease_changed_.notify_all();
  return absl::OkStatus();
}

void Dispatcher::Remember(JobRecord record, absl::Time now) {
  const int64_t id = record.job.id();
  record.job = AsItIsPlaced(std::move(record.job));
  const ActiveJob& active = jobs_[id] = {std::move(record), now + times_.lease, ++last_revision_, now};
  job_by_spec_[WorkKey(active.job)] = id;
  if (!active.lease) return;
  job_by_attempt_[active.attempt().id()] = id;
  workers_and_jobs_.emplace(active.lease->worker_id, id);
  if (const auto found = workers_.find(active.lease->worker_id); found != workers_.end())
    AddShare(active.lease->share, found->second.worker);
  if (const std::string& fingerprint = active.attempt().toolchain_fingerprint(); fingerprint.empty()) {
    for (const v1::Layer& layer : active.lease->supply.layers()) stock_.preparing.emplace(layer.key(), id);
  } else {
    const std::vector<std::string> names = CacheNamespaces(active.job.spec(), fingerprint);
    grants_.Admit(Sha256Hex(active.lease->cache_token), {names.front(), names.size() > 1 ? names.back() : "", id});
  }
}

void Dispatcher::Forget(int64_t job_id) {
  const ActiveJob active = std::move(jobs_.extract(job_id).mapped());
  job_by_spec_.erase(WorkKey(active.job));
  if (!active.lease) return;
  job_by_attempt_.erase(active.attempt().id());
  workers_and_jobs_.erase({active.lease->worker_id, job_id});
  std::erase_if(stock_.preparing, [&](const auto& entry) { return entry.second == job_id; });
  grants_.Dismiss(Sha256Hex(active.lease->cache_token));
}

absl::Status Dispatcher::Place(absl::Time now) {
  std::vector<const v1::Job*> waiting;
  for (const auto& [id, active] : jobs_) {
    if (!active.lease) waiting.push_back(&active.job);
  }
  for (const Placement& placement : PlaceJobs(waiting, WorkerList(), stock_)) {
    const v1::Worker& worker = *placement.worker;
    Lease lease{.worker_id = worker.id(),
                .run_id = workers_.at(worker.id()).run_id,
                .cache_token = RandomHex(32),
                .supply = placement.supply,
                .share = placement.share};
    RETURN_IF_ERROR(
        Commit(WithAttemptStarted(*placement.job, RandomHex(12), std::move(lease), worker.name(), now), now));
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

std::vector<int64_t> Dispatcher::JobsOn(const std::string& worker_id) const {
  std::vector<int64_t> ids;
  for (auto entry = workers_and_jobs_.lower_bound({worker_id, 0});
       entry != workers_and_jobs_.end() && entry->first == worker_id; ++entry) {
    ids.push_back(entry->second);
  }
  return ids;
}

std::vector<const v1::Worker*> Dispatcher::WorkerList(bool with_those_that_left) const {
  std::vector<const v1::Worker*> workers;
  for (const auto& [id, known] : workers_) {
    if (with_those_that_left || !known.has_left) workers.push_back(&known.worker);
  }
  return workers;
}

v1::Job Dispatcher::Describe(const v1::Job& job) const {
  v1::Job described = job;
  if (job.state() != v1::Job::WAITING) return described;
  const Wait wait = ExplainWait(job, WorkerList(), stock_);
  described.set_waiting_reason(wait.reason);
  described.set_blocked(wait.blocked);
  return described;
}

}  // namespace wheelfarm
