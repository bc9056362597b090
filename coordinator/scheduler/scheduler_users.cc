// The scheduler's calls that submit and cancel jobs.
#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>

#include "common/base/status.h"
#include "common/base/text.h"
#include "common/spec/job_kind.h"
#include "coordinator/scheduler/policy/placement.h"
#include "coordinator/scheduler/policy/wait_reason.h"
#include "coordinator/scheduler/scheduler.h"

namespace wheelfarm {
namespace {

v1::SubmitResponse ResponseOf(v1::Job job, v1::SubmitResponse::Outcome outcome) {
  v1::SubmitResponse response;
  *response.mutable_job() = std::move(job);
  response.set_outcome(outcome);
  return response;
}

std::vector<int64_t> JobIdsOf(const std::vector<AdmissionController::Decision>& decisions,
                              const std::vector<int64_t>& record_ids) {
  std::vector<int64_t> ids;
  ids.reserve(decisions.size());
  for (const AdmissionController::Decision& decision : decisions)
    ids.push_back(decision.job_id != 0 ? decision.job_id : record_ids.at(decision.record));
  return ids;
}

JobRecord CancelledBy(const Caller& caller, v1::Job job, absl::Time now) {
  job.set_cancelled_by(caller.name);
  return WithJobCancelled(std::move(job), now);
}

// Returns the job without that user, or nothing if the user is not among its askers.
std::optional<JobRecord> WithAskerWithdrawn(const std::string& user, const ActiveJob& active, const Caller& caller,
                                            absl::Time now) {
  JobRecord record{active.job, active.lease};
  v1::Asker* asker = FindAsker(record.job, user);
  if (asker == nullptr || asker->withdrawn()) return std::nullopt;
  asker->set_withdrawn(true);
  const bool is_wanted = !absl::c_all_of(record.job.askers(), std::mem_fn(&v1::Asker::withdrawn));
  return is_wanted ? std::move(record) : CancelledBy(caller, std::move(record.job), now);
}

}  // namespace

absl::StatusOr<std::vector<v1::SubmitResponse>> Scheduler::Submit(const SubmitCall& call) {
  PendingSubmit own{call};
  submit_calls_.Run(own, [this](std::vector<PendingSubmit*> pending) {
    const ChangeLock lock(this);
    WithoutStateLock([&] {
      return std::erase_if(pending, [&](PendingSubmit* each) {
        absl::StatusOr<std::vector<StoreLookup>> found = LookUpInStore(database_, each->call);
        if (!found.ok()) {
          each->responses = found.status();
          return true;
        }
        each->lookups = *std::move(found);
        return false;
      });
    });
    while (!pending.empty()) pending = CommitSubmissions(pending);
  });
  return std::move(own.responses);
}

std::vector<Scheduler::PendingSubmit*> Scheduler::CommitSubmissions(const std::vector<PendingSubmit*>& pending) {
  const absl::Time now = state_.Now();
  const SchedulerView view = state_.ViewAt(now);
  AdmissionController admission(view, state_.KnowsAllWorkers(now));
  std::vector<PendingSubmit*> deferred;
  std::vector<std::pair<PendingSubmit*, std::vector<AdmissionController::Decision>>> admitted;
  for (PendingSubmit* each : pending) {
    if (admission.Overlaps(each->call)) {
      deferred.push_back(each);
    } else if (auto decisions = admission.Admit(each->call, each->lookups); decisions.ok()) {
      admitted.emplace_back(each, *std::move(decisions));
    } else {
      each->responses = decisions.status();
    }
  }
  const auto store_with_jobs = [&](Sqlite& sqlite, const std::vector<int64_t>& ids) {
    for (const auto& [each, decisions] : admitted) {
      if (each->call.store_with_jobs) RETURN_IF_ERROR(each->call.store_with_jobs(sqlite, JobIdsOf(decisions, ids)));
    }
    return absl::OkStatus();
  };
  const absl::StatusOr<std::vector<int64_t>> ids =
      Commit(admission.TakeRecords(), admission.audit_events(), now, store_with_jobs);
  if (!ids.ok()) {
    for (const auto& [each, decisions] : admitted) each->responses = ids.status();
    return deferred;
  }
  const auto may_start = [&](int64_t id) {
    return !view.jobs.Find(id)->lease && MayStartNow(*view.jobs.Find(id), view);
  };
  if (absl::c_any_of(*ids, may_start)) PlaceIfPossible(now);
  for (auto& [each, decisions] : admitted) {
    std::vector<v1::SubmitResponse>& responses = each->responses.emplace();
    for (const int64_t id : JobIdsOf(decisions, *ids)) {
      AdmissionController::Decision& decision = decisions[responses.size()];
      responses.push_back(ResponseOf(
          decision.built.has_end_time() ? std::move(decision.built) : state_.Describe(*state_.jobs.Find(id), now),
          decision.outcome));
    }
  }
  return deferred;
}

absl::StatusOr<v1::SubmitResponse> Scheduler::StartGpuCheck(const v1::Job& built, const Caller& caller) {
  const ChangeLock lock(this);
  const absl::Time now = state_.Now();
  const v1::Wheel& wheel = built.wheel();
  if (wheel.state() == v1::Wheel::REMOVED) {
    return absl::FailedPreconditionError(
        absl::StrCat("wheel ", wheel.id(), " was removed; 'wheelfarm rebuild ", wheel.id(), "' builds another"));
  }
  v1::Job job = NewJob({built.spec(), built.spec_id(), built.variant(), built.needs()},
                       {built.variant(), built.build_number()}, now);
  job.set_gpu_check_of(wheel.id());
  v1::KeptWheel& kept = *job.mutable_kept_wheel();
  *kept.mutable_file() = wheel.file();
  kept.set_filename(wheel.filename());
  kept.set_glibc(wheel.requirements().glibc());
  const auto add_caller = [&](v1::Job& asked) { return !caller.name.empty() && AddAsker(caller.name, {}, asked); };
  if (const ActiveJob* active = state_.jobs.FindByWork(WorkKey(job))) {
    if (JobRecord joined{active->job, active->lease}; add_caller(joined.job))
      RETURN_IF_ERROR(Commit({std::move(joined)}, {{caller, "join"}}, now).status());
    return ResponseOf(state_.Describe(*active, now), v1::SubmitResponse::JOINED);
  }
  if (ActiveJob placed{{WithNeedsOfAttempt(job)}};
      !AnyWorkerFits(placed.job, state_.registry.index().available, state_.feasibility)) {
    placed.equivalence_class = ClassOf(placed.job);
    const WaitReason wait = ExplainWait(placed, state_.ViewAt(now));
    return absl::FailedPreconditionError(absl::StrCat(wait.reason, "; ", wait.advice));
  }
  add_caller(job);
  ASSIGN_OR_RETURN(const std::vector<int64_t> ids, Commit({{std::move(job)}}, {{caller, "check on a GPU"}}, now));
  PlaceIfPossible(now);
  return ResponseOf(state_.Describe(*state_.jobs.Find(ids.front()), now), v1::SubmitResponse::CREATED);
}

absl::Status Scheduler::CancelUnschedulableGpuChecks() {
  const ChangeLock lock(this);
  const absl::Time now = state_.Now();
  if (now < state_.reconnect_grace_end) return absl::OkStatus();
  std::vector<JobRecord> cancelled;
  for (const ActiveJob* active : state_.jobs.Waiting()) {
    if (KindOf(active->job) == JobKind::kGpuCheck && active->job.askers().empty() &&
        !AnyWorkerFits(active->job, state_.registry.index().available, state_.feasibility))
      cancelled.push_back(WithJobCancelled(active->job, now));
  }
  return Commit(std::move(cancelled), now);
}

absl::Status Scheduler::Cancel(int64_t id, const Caller& caller, bool for_everyone) {
  const ChangeLock lock(this);
  const absl::Time now = state_.Now();
  if (for_everyone && !caller.is_administrator())
    return absl::PermissionDeniedError("only an administrator may cancel a job for everyone; leave --everyone out");
  ActiveJob* active = state_.jobs.Find(id);
  if (active == nullptr) {
    ASSIGN_OR_RETURN(const v1::Job job, WithoutStateLock([&] { return ReadJob(database_, id); }));
    if (job.state() == v1::Job::CANCELLED) return absl::OkStatus();
    return absl::FailedPreconditionError(absl::StrCat(
        "job ", id, " has already ", FormatEnumName(v1::Job::State_Name(job.state())), "; there is nothing to cancel"));
  }
  const bool has_asked = FindAsker(active->job, caller.name) != nullptr;
  if (!has_asked && !caller.is_administrator()) {
    return absl::PermissionDeniedError(
        absl::StrCat(caller.name, " did not ask for job ", id, "; those who did, or an administrator, can cancel it"));
  }
  std::optional<JobRecord> record = has_asked && !for_everyone ? WithAskerWithdrawn(caller.name, *active, caller, now)
                                                               : CancelledBy(caller, active->job, now);
  if (!record) return absl::OkStatus();
  const AuditEvent audit_event{caller, record->job.has_end_time() ? "cancel" : "withdraw"};
  return Commit({*std::move(record)}, {audit_event}, now).status();
}

absl::Status Scheduler::Withdraw(const std::vector<int64_t>& ids, const std::string& user,
                                 const AuditEvent& audit_event) {
  const ChangeLock lock(this);
  const absl::Time now = state_.Now();
  std::vector<JobRecord> records;
  for (const int64_t id : std::set(ids.begin(), ids.end())) {
    const ActiveJob* active = state_.jobs.Find(id);
    if (std::optional<JobRecord> record =
            active == nullptr ? std::nullopt : WithAskerWithdrawn(user, *active, audit_event.caller, now))
      records.push_back(*std::move(record));
  }
  return records.empty() ? absl::OkStatus() : Commit(std::move(records), {audit_event}, now).status();
}

}  // namespace wheelfarm
