#include "coordinator/scheduler/queue_reader.h"

#include <absl/algorithm/container.h>

#include "common/spec/job_kind.h"
#include "coordinator/scheduler/admission.h"
#include "coordinator/scheduler/policy/transitions.h"
#include "coordinator/scheduler/policy/wait_reason.h"
#include "coordinator/scheduler/queue_state.h"

namespace wheelfarm {
namespace {

v1::Assignment AssignmentOf(const ActiveJob& active) {
  const v1::Job& job = active.job;
  v1::Assignment assignment;
  assignment.set_attempt_id(active.attempt().id());
  assignment.set_job_id(job.id());
  *assignment.mutable_spec() = job.spec();
  *assignment.mutable_needs() = job.needs();
  assignment.set_variant(job.variant());
  assignment.set_build_number(job.build_number());
  *assignment.mutable_supply() = active.lease->supply;
  *assignment.mutable_share() = active.lease->share;
  assignment.set_preflight(KindOf(job) == JobKind::kPreflight);
  assignment.set_attempt_number(active.attempt().number());
  assignment.set_most_parallel_jobs(MaxParallelJobs(job));
  if (active.attempt().kind() == v1::Attempt::VERIFY) *assignment.mutable_kept_wheel() = job.kept_wheel();
  assignment.set_only_gpu_check(KindOf(job) == JobKind::kGpuCheck);
  return assignment;
}

}  // namespace

absl::StatusOr<v1::Job> QueueReader::GetJob(int64_t id) const {
  {
    const MutexLock lock(state_.mutex);
    if (const ActiveJob* active = state_.jobs.Find(id)) return state_.Describe(*active, state_.Now());
  }
  return ReadJob(database_, id);
}

std::vector<v1::Job> QueueReader::HeadOfQueue(std::size_t max_count) const {
  const MutexLock lock(state_.mutex);
  const absl::Time now = state_.Now();
  state_.ForecastIfShort(now);
  std::vector<v1::Job> jobs;
  // A job that has no position yet goes last.
  const auto rank = [](const ActiveJob* active) {
    return std::pair(active->lease || active->position == 0 ? INT_MAX : active->position, active->job.id());
  };
  for (std::vector<ActiveJob*> all : {state_.jobs.Running(), state_.jobs.Waiting()}) {
    const auto end = all.begin() + static_cast<std::ptrdiff_t>(std::min(max_count, all.size()));
    absl::c_partial_sort(all, end, [&](const ActiveJob* a, const ActiveJob* b) { return rank(a) < rank(b); });
    for (auto active = all.begin(); active != end; ++active) jobs.push_back(state_.Describe(**active, now));
  }
  return jobs;
}

absl::Status QueueReader::CheckToolchainAvailable(const JobTemplate& job_template) const {
  const v1::Job job = NewJob(job_template, {}, absl::UnixEpoch());
  const MutexLock lock(state_.mutex);
  const absl::Time now = state_.Now();
  return !state_.KnowsAllWorkers(now) || state_.jobs.FindByWork(WorkKey(job)) != nullptr
             ? absl::OkStatus()
             : CheckToolchainObtainable(job, state_.ViewAt(now));
}

std::vector<v1::Worker> QueueReader::Workers() const {
  const MutexLock lock(state_.mutex);
  std::map<std::string, absl::Time> last_heard_by_name;
  for (const auto& [id, known] : state_.registry.workers()) {
    absl::Time& last = last_heard_by_name[known.worker.name()];
    last = std::max(last, known.last_heard);
  }
  std::vector<v1::Worker> workers;
  for (const auto& [id, known] : state_.registry.workers()) {
    if (known.has_left && known.worker.temporary()) continue;
    if (known.worker.online()) {
      workers.push_back(known.worker);
      continue;
    }
    // A machine that came back with a new state directory is listed once.
    if (known.last_heard < last_heard_by_name[known.worker.name()]) continue;
    workers.emplace_back(known.worker).clear_shares();
    for (const ActiveJob* active : state_.jobs.OnWorker(id)) *workers.back().add_shares() = active->lease->share;
  }
  return workers;
}

UnmetDemand QueueReader::FindUnmetDemand(std::size_t max_count, const std::string& prefix) const {
  const MutexLock lock(state_.mutex);
  const SchedulerView view = state_.ViewAt(state_.Now());
  UnmetDemand demand;
  std::map<std::string, int> counted_by_user;
  for (const ActiveJob* active : state_.jobs.Waiting()) {
    if (!state_.autoscaler || demand.reason_by_job.size() == max_count) break;
    const auto askers = AskersOf(active->job);
    const auto asker = absl::c_find_if(askers, [&](const v1::Asker* each) {
      return view.policy.running_per_user == 0 ||
             view.jobs.UsageOf(each->user()).all.running + counted_by_user[each->user()] < view.policy.running_per_user;
    });
    if (asker == askers.end() || !state_.autoscaler->Helps(active->job)) continue;
    WaitReason wait = ExplainWait(*active, view);
    if (!wait.wants_worker) continue;
    demand.reason_by_job[active->job.id()] = std::move(wait.reason);
    ++counted_by_user[(*asker)->user()];
  }
  for (const auto& [id, known] : state_.registry.workers()) {
    // This includes workers that have left, since one may come and go between two calls.
    if (known.worker.name().starts_with(prefix)) demand.workers.push_back(known.worker);
  }
  return demand;
}

bool QueueReader::HasWorkers() const {
  const MutexLock lock(state_.mutex);
  return absl::c_any_of(state_.registry.workers(), [](const auto& entry) { return !entry.second.has_left; });
}

std::map<uint64_t, std::vector<std::string>> QueueReader::CpuFeaturesByWorkerClass() const {
  const MutexLock lock(state_.mutex);
  const WorkerIndex& index = state_.registry.index();
  std::map<uint64_t, std::vector<std::string>> features;
  for (const WorkersByClass* workers : {&index.available, &index.held, &index.absent}) {
    for (const auto& [worker_class, alike] : *workers) {
      const auto& own = (*alike.begin())->machine().cpu_features();
      features[worker_class].assign(own.begin(), own.end());
    }
  }
  return features;
}

std::vector<v1::Worker> QueueReader::AvailableWorkersWithGpus() const {
  const MutexLock lock(state_.mutex);
  std::vector<v1::Worker> workers;
  for (const auto& [worker_class, alike] : state_.registry.index().available) {
    for (const v1::Worker* worker : alike) {
      if (worker->machine().gpus().empty()) break;
      workers.emplace_back().set_id(worker->id());
      *workers.back().mutable_machine()->mutable_gpus() = worker->machine().gpus();
    }
  }
  return workers;
}

std::vector<v1::Worker> QueueReader::AvailableHelpers() const {
  const MutexLock lock(state_.mutex);
  std::vector<v1::Worker> helpers;
  for (const auto& [worker_class, alike] : state_.registry.index().available) {
    for (const v1::Worker* worker : alike) {
      if (!worker->helps()) break;
      v1::Worker& helper = helpers.emplace_back();
      helper.set_id(worker->id());
      helper.set_name(worker->name());
      *helper.mutable_machine() = worker->machine();
      *helper.mutable_toolchains() = worker->toolchains();
      *helper.mutable_shares() = worker->shares();
    }
  }
  return helpers;
}

bool QueueReader::MayWaitForDisk(const v1::SyncRequest& request, const std::string& worker_id) const {
  const MutexLock lock(state_.mutex);
  const WorkerRegistry::WorkerState* known = state_.registry.Find(worker_id);
  return known == nullptr || !known->worker.online() || state_.SyncEndsAttempts(request, worker_id) ||
         known->worker.shares_size() > request.worker().shares_size();
}

v1::SyncResponse QueueReader::AssignmentsFor(const std::string& worker_id, const std::string& run_id) const {
  const MutexLock lock(state_.mutex);
  v1::SyncResponse response;
  for (const ActiveJob* active : state_.jobs.OnWorker(worker_id)) {
    if (active->lease->run_id == run_id) *response.add_assignments() = AssignmentOf(*active);
  }
  return response;
}

absl::Status QueueReader::CheckOwner(const std::string& attempt_id, const std::string& worker_id) const {
  const MutexLock lock(state_.mutex);
  const ActiveJob* active = state_.jobs.FindByAttempt(attempt_id);
  if (active == nullptr || active->lease->worker_id == worker_id) return absl::OkStatus();
  return absl::PermissionDeniedError("that attempt is another worker's");
}

absl::Status QueueReader::CheckRunning(const std::string& attempt_id) const {
  const MutexLock lock(state_.mutex);
  const ActiveJob* active = state_.jobs.FindByAttempt(attempt_id);
  if (active == nullptr) return AttemptSuperseded();
  // The log may be archived as soon as the end is on the disk, and nothing must be added after that.
  return active->is_ending ? absl::UnavailableError("the attempt may be ending; try again") : absl::OkStatus();
}

absl::Status QueueReader::CheckHasAttempt(const std::string& worker_id) const {
  const MutexLock lock(state_.mutex);
  return state_.jobs.OnWorker(worker_id).empty() ? AttemptSuperseded() : absl::OkStatus();
}

absl::StatusOr<v1::Job> QueueReader::JobOfAttempt(const std::string& attempt_id) const {
  const MutexLock lock(state_.mutex);
  if (const ActiveJob* active = state_.jobs.FindByAttempt(attempt_id)) return active->job;
  return AttemptSuperseded();
}

}  // namespace wheelfarm
