// The dispatcher's calls that submit, cancel and read jobs.
#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>

#include "common/base/status.h"
#include "common/base/text.h"
#include "coordinator/scheduler/placement.h"
#include "coordinator/scheduler/scheduler.h"
#include "coordinator/scheduler/wait_reason.h"

namespace wheelfarm {
namespace {

v1::SubmitResponse Submitted(v1::Job job, v1::SubmitResponse::Outcome outcome) {
  v1::SubmitResponse response;
  *response.mutable_job() = std::move(job);
  response.set_outcome(outcome);
  return response;
}

std::vector<int64_t> JobIdsOf(const std::vector<AdmissionController::Verdict>& verdicts,
                              const std::vector<int64_t>& record_ids) {
  std::vector<int64_t> ids;
  ids.reserve(verdicts.size());
  for (const AdmissionController::Verdict& verdict : verdicts)
    ids.push_back(verdict.job_id != 0 ? verdict.job_id : record_ids.at(verdict.record));
  return ids;
}

JobRecord CancelledBy(const Caller& caller, v1::Job job, absl::Time now) {
  job.set_cancelled_by(caller.name);
  return WithJobCancelled(std::move(job), now);
}

// Nothing if the user does not want it anyway.
std::optional<JobRecord> Without(const std::string& user, const ActiveJob& active, const Caller& caller,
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
    const std::lock_guard change(change_mutex_);
    std::erase_if(pending, [&](PendingSubmit* each) {
      absl::StatusOr<std::vector<Precedent>> found = FindPrecedents(database_, each->call);
      if (!found.ok()) {
        each->answers = found.status();
        return true;
      }
      each->precedents = *std::move(found);
      return false;
    });
    const std::lock_guard lock(mutex_);
    while (!pending.empty()) pending = CommitSubmissions(pending);
  });
  return std::move(own.answers);
}

// Returns those that are left for the next commit.
std::vector<Scheduler::PendingSubmit*> Scheduler::CommitSubmissions(const std::vector<PendingSubmit*>& pending) {
  const absl::Time now = Now();
  const SchedulerView view = ViewAt(now);
  AdmissionController admissions(view, KnowsAllWorkers(now));
  std::vector<PendingSubmit*> left;
  std::vector<std::pair<PendingSubmit*, std::vector<AdmissionController::Verdict>>> admitted;
  for (PendingSubmit* each : pending) {
    if (admissions.Overlaps(each->call)) {
      left.push_back(each);
    } else if (auto verdicts = admissions.Consider(each->call, each->precedents); verdicts.ok()) {
      admitted.emplace_back(each, *std::move(verdicts));
    } else {
      each->answers = verdicts.status();
    }
  }
  const auto store_with_jobs = [&](Sqlite& sqlite, const std::vector<int64_t>& ids) {
    for (const auto& [each, verdicts] : admitted) {
      if (each->call.store_with_jobs) RETURN_IF_ERROR(each->call.store_with_jobs(sqlite, JobIdsOf(verdicts, ids)));
    }
    return absl::OkStatus();
  };
  const absl::StatusOr<std::vector<int64_t>> ids =
      Commit(admissions.TakeRecords(), admissions.audit_events(), now, store_with_jobs);
  if (!ids.ok()) {
    for (const auto& [each, verdicts] : admitted) each->answers = ids.status();
    return left;
  }
  const auto may_start = [&](int64_t id) { return !jobs_.Find(id)->lease && MayStartNow(*jobs_.Find(id), view); };
  if (absl::c_any_of(*ids, may_start)) PlaceIfPossible(now);
  for (auto& [each, verdicts] : admitted) {
    std::vector<v1::SubmitResponse>& answers = each->answers.emplace();
    for (const int64_t id : JobIdsOf(verdicts, *ids)) {
      AdmissionController::Verdict& verdict = verdicts[answers.size()];
      answers.push_back(Submitted(
          verdict.built.has_end_time() ? std::move(verdict.built) : Describe(*jobs_.Find(id), now), verdict.outcome));
    }
  }
  return left;
}

absl::Status Scheduler::CheckToolchainAvailable(const JobTemplate& job_template) {
  const v1::Job job = NewJob(job_template, {}, absl::UnixEpoch());
  const std::lock_guard lock(mutex_);
  const absl::Time now = Now();
  return !KnowsAllWorkers(now) || jobs_.OfWork(WorkKey(job)) != nullptr ? absl::OkStatus()
                                                                        : CheckToolchainObtainable(job, ViewAt(now));
}

absl::StatusOr<v1::SubmitResponse> Scheduler::StartGpuCheck(const v1::Job& built, const Caller& caller) {
  const ChangeLock lock(*this);
  const absl::Time now = Now();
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
  if (const ActiveJob* active = jobs_.OfWork(WorkKey(job))) {
    if (JobRecord joined{active->job, active->lease}; add_caller(joined.job))
      RETURN_IF_ERROR(Commit({std::move(joined)}, {{caller, "join"}}, now).status());
    return Submitted(Describe(*active, now), v1::SubmitResponse::JOINED);
  }
  if (ActiveJob placed{{AsItIsPlaced(job)}}; !SomeWorkerFits(placed.job, registry_.index().available, fits_)) {
    placed.kind = ClassOf(placed.job);
    const Wait wait = ExplainWait(placed, ViewAt(now));
    return absl::FailedPreconditionError(absl::StrCat(wait.reason, "; ", wait.advice));
  }
  add_caller(job);
  ASSIGN_OR_RETURN(const std::vector<int64_t> ids, Commit({{std::move(job)}}, {{caller, "check on a GPU"}}, now));
  PlaceIfPossible(now);
  return Submitted(Describe(*jobs_.Find(ids.front()), now), v1::SubmitResponse::CREATED);
}

absl::Status Scheduler::CancelUnschedulableGpuChecks() {
  const ChangeLock lock(*this);
  const absl::Time now = Now();
  if (now < reconnect_grace_end_) return absl::OkStatus();
  std::vector<JobRecord> dropped;
  for (const ActiveJob* active : jobs_.Waiting()) {
    if (!active->job.gpu_check_of().empty() && active->job.askers().empty() &&
        !SomeWorkerFits(active->job, registry_.index().available, fits_))
      dropped.push_back(WithJobCancelled(active->job, now));
  }
  return Commit(std::move(dropped), now);
}

absl::Status Scheduler::Cancel(int64_t id, const Caller& caller, bool for_everyone) {
  const ChangeLock lock(*this);
  const absl::Time now = Now();
  if (for_everyone && !caller.is_administrator())
    return absl::PermissionDeniedError("only an administrator may cancel a job for everyone; leave --everyone out");
  ActiveJob* active = jobs_.Find(id);
  if (active == nullptr) {
    ASSIGN_OR_RETURN(const v1::Job job, AwaitDisk([&] { return ReadJob(database_, id); }));
    if (job.state() == v1::Job::CANCELLED) return absl::OkStatus();
    return absl::FailedPreconditionError(absl::StrCat(
        "job ", id, " has already ", EnumWord(v1::Job::State_Name(job.state())), "; there is nothing to cancel"));
  }
  const bool has_asked = FindAsker(active->job, caller.name) != nullptr;
  if (!has_asked && !caller.is_administrator()) {
    return absl::PermissionDeniedError(
        absl::StrCat(caller.name, " did not ask for job ", id, "; those who did, or an administrator, can cancel it"));
  }
  std::optional<JobRecord> record =
      has_asked && !for_everyone ? Without(caller.name, *active, caller, now) : CancelledBy(caller, active->job, now);
  if (!record) return absl::OkStatus();
  const AuditEvent audit_event{caller, record->job.has_end_time() ? "cancel" : "withdraw"};
  return Commit({*std::move(record)}, {audit_event}, now).status();
}

absl::Status Scheduler::Withdraw(const std::vector<int64_t>& ids, const std::string& user,
                                 const AuditEvent& audit_event) {
  const ChangeLock lock(*this);
  const absl::Time now = Now();
  std::vector<JobRecord> records;
  for (const int64_t id : std::set(ids.begin(), ids.end())) {
    const ActiveJob* active = jobs_.Find(id);
    if (std::optional<JobRecord> record =
            active == nullptr ? std::nullopt : Without(user, *active, audit_event.caller, now))
      records.push_back(*std::move(record));
  }
  return records.empty() ? absl::OkStatus() : Commit(std::move(records), {audit_event}, now).status();
}

absl::StatusOr<v1::Job> Scheduler::GetJob(int64_t id) {
  {
    const std::lock_guard lock(mutex_);
    if (const ActiveJob* active = jobs_.Find(id)) return Describe(*active, Now());
  }
  return ReadJob(database_, id);
}

std::vector<v1::Job> Scheduler::HeadOfQueue(std::size_t max_count) {
  const std::lock_guard lock(mutex_);
  const absl::Time now = Now();
  ForecastIfShort(now);
  std::vector<v1::Job> jobs;
  // One that has no position yet goes last.
  const auto turn = [](const ActiveJob* active) {
    return std::pair(active->lease || active->position == 0 ? INT_MAX : active->position, active->job.id());
  };
  for (std::vector<ActiveJob*> all : {jobs_.Running(), jobs_.Waiting()}) {
    const auto end = all.begin() + static_cast<std::ptrdiff_t>(std::min(max_count, all.size()));
    absl::c_partial_sort(all, end, [&](const ActiveJob* a, const ActiveJob* b) { return turn(a) < turn(b); });
    std::for_each(all.begin(), end, [&](const ActiveJob* active) { jobs.push_back(Describe(*active, now)); });
  }
  return jobs;
}

void Scheduler::OnJobChange(std::function<void(const v1::Job&)> listener) {
  const std::lock_guard lock(mutex_);
  on_job_change_ = std::move(listener);
}

int64_t Scheduler::AwaitChange(int64_t job_id, int64_t seen, absl::Duration timeout) {
  constexpr int64_t kEnded = -1;
  std::unique_lock lock(mutex_);
  ActiveJob* active = jobs_.Find(job_id);
  if (active == nullptr) return kEnded;
  if (active->changed == nullptr) active->changed = std::make_shared<std::condition_variable>();
  const std::shared_ptr<std::condition_variable> changed = active->changed;  // It has to outlast the job.
  const auto revision = [&] { return jobs_.Find(job_id) == nullptr ? kEnded : jobs_.Find(job_id)->revision; };
  changed->wait_for(lock, absl::ToChronoNanoseconds(timeout), [&] { return revision() != seen; });
  return revision();
}

}  // namespace wheelfarm
