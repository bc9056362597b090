// The dispatcher's calls by which workers join, hear their orders, leave and are held back.
#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>
#include <spdlog/spdlog.h>

#include "common/base/status.h"
#include "common/base/text.h"
#include "coordinator/scheduler/scheduler.h"
#include "coordinator/scheduler/wait_reason.h"

namespace wheelfarm {
namespace {

constexpr std::size_t kMaxWorkers = 20'000;
constexpr std::size_t kStrikesToSetAside = 3;
constexpr std::chrono::milliseconds kPatienceWithChange(100);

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
  assignment.set_preflight(job.preflight());
  assignment.set_attempt_number(active.attempt().number());
  assignment.set_most_parallel_jobs(MaxParallelJobs(job));
  if (active.attempt().kind() == v1::Attempt::VERIFY) *assignment.mutable_kept_wheel() = job.kept_wheel();
  assignment.set_only_gpu_check(!job.gpu_check_of().empty());
  return assignment;
}

v1::Hold HoldOf(v1::Hold::Kind kind, absl::string_view reason) {
  v1::Hold hold;
  hold.set_kind(kind);
  hold.set_reason(PrintableLine(reason, 500));
  return hold;
}

}  // namespace

bool Scheduler::EndsAttempts(const v1::SyncRequest& request, const std::string& worker_id) {
  return request.leaving() || absl::c_any_of(jobs_.On(worker_id), [&](const ActiveJob* held) {
           return held->lease->run_id != request.run_id();
         });
}

bool Scheduler::MayWaitForDisk(const v1::SyncRequest& request, const std::string& worker_id) {
  const std::lock_guard lock(mutex_);
  const WorkerRegistry::WorkerState* known = registry_.Find(worker_id);
  return known == nullptr || !known->worker.online() || EndsAttempts(request, worker_id) ||
         known->worker.shares_size() > request.worker().shares_size();
}

absl::Status Scheduler::CheckMayJoin(const std::string& worker_id, const std::string& run_id) {
  const WorkerRegistry::WorkerState* known = registry_.Find(worker_id);
  if (known != nullptr && known->run_id != run_id && known->worker.online()) {
    return absl::AlreadyExistsError(
        "a worker with this state directory's key is connected; if the directory is a copy, delete its file 'key'");
  }
  if (known == nullptr && registry_.members().size() >= kMaxWorkers && !registry_.ForgetOffline())
    return absl::FailedPreconditionError(absl::StrCat("the farm has ", kMaxWorkers, " workers, which is its limit"));
  return absl::OkStatus();
}

absl::Status Scheduler::Sync(const v1::SyncRequest& request, const Caller& caller) {
  const std::string& id = caller.worker_id;
  std::unique_lock change(change_mutex_, std::defer_lock);
  std::unique_lock lock(mutex_);
  if (EndsAttempts(request, id)) {
    lock.unlock();
    change.lock();
    lock.lock();
  }
  const absl::Time now = Now();
  const WorkerRegistry::WorkerState* known = registry_.Find(id);
  const bool same_run = known != nullptr && known->run_id == request.run_id();
  if (same_run && known->has_left) return absl::OkStatus();  // A call that its own goodbye overtook.
  RETURN_IF_ERROR(CheckMayJoin(id, request.run_id()));
  std::vector<JobRecord> ended;
  std::vector<v1::Share> leased;
  for (ActiveJob* held : jobs_.On(id)) {
    if (held->lease->run_id != request.run_id()) {
      ended.push_back(WithAttemptEnded(held->job, {v1::Attempt::LOST, "the worker restarted"}, policy_, now));
    } else if (request.leaving()) {
      ended.push_back(
          WithAttemptEnded(held->job, {v1::Attempt::HANDED_BACK, "the worker was shut down"}, policy_, now));
    } else {
      held->lease_end = now + policy_.lease;
      leased.push_back(held->lease->share);
    }
  }
  const bool frees_jobs = !ended.empty();
  RETURN_IF_ERROR(Commit(std::move(ended), now));
  if (!same_run) spdlog::info("worker {} has joined", request.worker().name());

  known = registry_.Find(id);
  const Kind earlier_kind = known == nullptr ? 0 : known->kind;
  const bool has_folder = (known != nullptr && !known->worker.folder().empty()) || !request.worker().folder().empty();
  const bool has_more_room =
      registry_.RecordHeartbeat(id, request.worker(), request.run_id(), caller.name, leased, now);
  if (request.leaving()) registry_.MarkOffline(id, /*has_left=*/true);
  if (has_folder && registry_.Find(id)->kind != earlier_kind) UpdateOffers();
  if (!has_more_room && !frees_jobs) return absl::OkStatus();
  is_forecast_stale_ = true;
  if (!change) {
    lock.unlock();
    if (!change.try_lock_for(kPatienceWithChange)) return absl::OkStatus();  // The next Tick places the jobs.
    lock.lock();
  }
  PlaceIfPossible(Now());
  return absl::OkStatus();
}

void Scheduler::UpdateOffers() {
  std::set<std::string> offered;
  for (const auto& [kind, workers] : registry_.index().all) {
    for (const v1::Layer& entry : (*workers.begin())->folder()) offered.insert(entry.key());
  }
  if (std::exchange(inventory_.offered, offered) != offered) fits_.Clear();
}

v1::SyncResponse Scheduler::AssignmentsFor(const std::string& worker_id, const std::string& run_id) {
  const std::lock_guard lock(mutex_);
  v1::SyncResponse response;
  for (const ActiveJob* active : jobs_.On(worker_id)) {
    if (active->lease->run_id == run_id) *response.add_assignments() = AssignmentOf(*active);
  }
  return response;
}

void Scheduler::OnAssignmentsChanged(std::function<void(const std::string&)> listener) {
  const std::lock_guard lock(mutex_);
  on_assignments_changed_ = std::move(listener);
}

void Scheduler::Disconnect(const std::string& worker_id, const std::string& run_id) {
  const std::lock_guard lock(mutex_);
  const WorkerRegistry::WorkerState* known = registry_.Find(worker_id);
  if (known == nullptr || known->run_id != run_id) return;
  registry_.MarkOffline(worker_id);
  for (ActiveJob* held : jobs_.On(worker_id)) {
    if (on_job_change_) on_job_change_(held->job);
    jobs_.NotifyWatchers(*held);
  }
}

absl::Status Scheduler::EvictWorkersOfToken(const std::string& token_name) {
  const ChangeLock lock(*this);
  const absl::Time now = Now();
  for (const auto& [id, member] : registry_.members()) {
    if (member.token_name == token_name) registry_.MarkOffline(id);
  }
  std::vector<JobRecord> ended;
  for (const ActiveJob* active : jobs_.Running()) {
    if (active->lease->token_name != token_name) continue;
    grants_.Dismiss(active->lease->cache_token_sha256);  // Even if the rest cannot be committed.
    ended.push_back(
        WithAttemptEnded(active->job, {v1::Attempt::HANDED_BACK, "the worker's token was revoked"}, policy_, now));
  }
  return Commit(std::move(ended), now);
}

absl::Status Scheduler::Drain(const v1::DrainWorkerRequest& request, const Caller& caller) {
  const ChangeLock lock(*this);
  const absl::Time now = Now();
  const auto has_the_name = [&](const auto& entry) { return entry.second.worker.name() == request.name(); };
  if (!registry_.holds().contains(request.name()) && absl::c_none_of(registry_.members(), has_the_name))
    return absl::NotFoundError("no worker is named " + Quoted(request.name()) + "; 'wheelfarm workers' lists them");
  RETURN_IF_ERROR(
      SetHold(request.name(), request.undo() ? v1::Hold() : HoldOf(v1::Hold::DRAINED, request.reason()), caller, now));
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
  registry_.SetHold(name, hold);
  is_forecast_stale_ = true;
  return absl::OkStatus();
}

// A failure says little of a worker until another has done the same work.
absl::Status Scheduler::UpdateQuarantine(const v1::Job& succeeded, absl::Time now) {
  const std::string& builder = succeeded.attempts().rbegin()->worker_name();
  if (const auto own = registry_.holds().find(builder);
      own != registry_.holds().end() && own->second.kind() == v1::Hold::SET_ASIDE)
    RETURN_IF_ERROR(SetHold(builder, {}, {}, now));
  ASSIGN_OR_RETURN(const std::vector<std::string> suspects,
                   AwaitDisk([&] { return WorkersThatFailed(database_, succeeded); }));
  for (const std::string& name : suspects) {
    if (name == builder || registry_.holds().contains(name)) continue;
    ASSIGN_OR_RETURN(const std::vector<AttributedFailure> strikes,
                     AwaitDisk([&] { return FailuresAttributedTo(database_, name); }));
    if (strikes.size() < kStrikesToSetAside) continue;
    const std::string reason =
        absl::StrCat("it failed jobs ", strikes[2].job_id, ", ", strikes[1].job_id, " and ", strikes[0].job_id,
                     ", which others then built; the last: ", strikes[0].failure);
    RETURN_IF_ERROR(SetHold(name, HoldOf(v1::Hold::SET_ASIDE, reason), {}, now));
  }
  return absl::OkStatus();
}

std::vector<v1::Worker> Scheduler::Workers() {
  const std::lock_guard lock(mutex_);
  std::map<std::string, absl::Time> last_heard_by_name;
  for (const auto& [id, member] : registry_.members()) {
    absl::Time& last = last_heard_by_name[member.worker.name()];
    last = std::max(last, member.last_heard);
  }
  std::vector<v1::Worker> workers;
  for (const auto& [id, member] : registry_.members()) {
    if (member.has_left && member.worker.temporary()) continue;
    if (member.worker.online()) {
      workers.push_back(member.worker);
      continue;
    }
    // A machine that came back with a new state is listed once.
    if (member.last_heard < last_heard_by_name[member.worker.name()]) continue;
    workers.emplace_back(member.worker).clear_shares();
    for (const ActiveJob* active : jobs_.On(id)) *workers.back().add_shares() = active->lease->share;
  }
  return workers;
}

void Scheduler::SetAutoscalerState(AutoscalerState autoscaler) {
  const std::lock_guard lock(mutex_);
  autoscaler_ = std::move(autoscaler);
}

Scheduler::UnmetDemand Scheduler::FindUnmetDemand(std::size_t max_count, const std::string& prefix) {
  const std::lock_guard lock(mutex_);
  const SchedulerView view = ViewAt(Now());
  UnmetDemand demand;
  std::map<std::string, int> counted_by_user;
  for (const ActiveJob* active : jobs_.Waiting()) {
    if (!autoscaler_ || demand.reason_by_job.size() == max_count) break;
    const auto askers = AskersOf(active->job);
    const auto asker = absl::c_find_if(askers, [&](const v1::Asker* each) {
      return policy_.running_per_user == 0 ||
             jobs_.UsageOf(each->user()).all.running + counted_by_user[each->user()] < policy_.running_per_user;
    });
    if (asker == askers.end() || !autoscaler_->Helps(active->job)) continue;
    Wait wait = ExplainWait(*active, view);
    if (!wait.wants_worker) continue;
    demand.reason_by_job[active->job.id()] = std::move(wait.reason);
    ++counted_by_user[(*asker)->user()];
  }
  for (const auto& [id, member] : registry_.members()) {
    // Also those that have left: one may come and go between two calls.
    if (member.worker.name().starts_with(prefix)) demand.workers.push_back(member.worker);
  }
  return demand;
}

bool Scheduler::HasWorkers() {
  const std::lock_guard lock(mutex_);
  return absl::c_any_of(registry_.members(), [](const auto& entry) { return !entry.second.has_left; });
}

std::vector<v1::Worker> Scheduler::AvailableWorkersWithGpus() {
  const std::lock_guard lock(mutex_);
  std::vector<v1::Worker> workers;
  for (const auto& [kind, alike] : registry_.index().available) {
    for (const v1::Worker* worker : alike) {
      if (worker->machine().gpus().empty()) break;
      workers.emplace_back().set_id(worker->id());
      *workers.back().mutable_machine()->mutable_gpus() = worker->machine().gpus();
    }
  }
  return workers;
}

}  // namespace wheelfarm
