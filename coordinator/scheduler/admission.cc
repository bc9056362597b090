#include "coordinator/scheduler/admission.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>

#include "common/base/status.h"
#include "common/spec/identity.h"
#include "common/spec/job_kind.h"
#include "coordinator/db/labels.h"
#include "coordinator/db/wheel_records.h"
#include "coordinator/scheduler/policy/transitions.h"
#include "coordinator/scheduler/policy/wait_reason.h"
#include "coordinator/scheduler/policy/wheel_reuse.h"

namespace wheelfarm {

bool AddAsker(const std::string& user, v1::Asker::Priority priority, v1::Job& job) {
  v1::Asker* asker = FindAsker(job, user);
  const bool is_asking = asker != nullptr && !asker->withdrawn();
  if (priority == v1::Asker::PRIORITY_UNSPECIFIED) priority = is_asking ? asker->priority() : v1::Asker::NORMAL;
  if (is_asking && asker->priority() == priority) return false;
  if (asker == nullptr) asker = job.add_askers();
  asker->set_user(user);
  asker->set_priority(priority);
  asker->set_withdrawn(false);
  return true;
}

absl::StatusOr<std::vector<StoreLookup>> LookUpInStore(Database& database, const SubmitCall& call) {
  std::vector<StoreLookup> lookups;
  for (const Submission& submission : call.submissions) {
    const JobTemplate& job_template = submission.job_template;
    StoreLookup& lookup = lookups.emplace_back();
    ASSIGN_OR_RETURN(const std::vector<v1::Wheel> family, WheelsOfFamily(database, FamilyId(job_template.spec)));
    if (const v1::Wheel* answer = submission.force ? nullptr : FindCoveringWheel(job_template, family)) {
      ASSIGN_OR_RETURN(lookup.built, ReadJob(database, answer->job_id()));
    } else {
      ASSIGN_OR_RETURN(lookup.name, NextWheelName(database, job_template.spec_id, job_template.variant));
    }
  }
  return lookups;
}

v1::Job NewJob(const JobTemplate& job_template, const WheelName& name, absl::Time now) {
  v1::Job job;
  job.set_state(v1::Job::WAITING);
  job.set_spec_id(job_template.spec_id);
  *job.mutable_spec() = job_template.spec;
  job.set_variant(name.label);
  *job.mutable_needs() = job_template.needs;
  if (job_template.request) *job.mutable_request() = *job_template.request;
  job.set_preflight(job_template.preflight);
  job.set_build_number(name.build_number);
  *job.mutable_create_time() = ToTimestamp(now);
  return job;
}

bool AdmissionController::Overlaps(const SubmitCall& call) const {
  return absl::c_any_of(call.submissions, [&](const Submission& submission) {
    return spec_ids_.contains(submission.job_template.spec_id);
  });
}

absl::StatusOr<std::vector<AdmissionController::Decision>> AdmissionController::Admit(
    const SubmitCall& call, const std::vector<StoreLookup>& lookups) {
  if (!v1::Asker::Priority_IsValid(call.priority))
    return absl::InvalidArgumentError("priority must be LOW, NORMAL or HIGH");
  const std::string& user = call.caller.name;
  Draft draft;
  std::vector<Decision> decisions;
  for (const Submission& submission : call.submissions) {
    absl::StatusOr<Decision> decision = Decide(submission, lookups.at(decisions.size()), call, draft);
    if (!decision.ok() && lookups.size() > 1)
      return WithContext(decision.status(),
                         absl::StrCat(submission.job_template.spec.version(), "+", submission.job_template.variant));
    ASSIGN_OR_RETURN(decisions.emplace_back(), std::move(decision));
  }
  RETURN_IF_ERROR(CheckQuotas(user, draft));
  for (JobRecord& record : draft.records) {
    spec_ids_.insert(record.job.spec_id());
    audit_events_.push_back({call.caller, record.job.id() != 0                     ? "join"
                                          : KindOf(record.job) == JobKind::kImport ? "import"
                                                                                   : "submit"});
    records_.push_back(std::move(record));
  }
  added_[user].jobs += draft.added.jobs;
  added_[user].high += draft.added.high;
  new_jobs_ += draft.new_jobs;
  return decisions;
}

absl::StatusOr<AdmissionController::Decision> AdmissionController::Decide(const Submission& submission,
                                                                          const StoreLookup& lookup,
                                                                          const SubmitCall& call, Draft& draft) const {
  if (const std::optional<v1::Job>& built = lookup.built) {
    const bool is_same = built->spec_id() == submission.job_template.spec_id;
    return Decision{is_same ? v1::SubmitResponse::ALREADY_BUILT : v1::SubmitResponse::COVERED, *built, built->id()};
  }
  JobRecord record{NewJob(submission.job_template, lookup.name, view_.now)};
  Decision decision{.outcome = v1::SubmitResponse::CREATED, .record = records_.size() + draft.records.size()};
  if (const ActiveJob* active = view_.jobs.FindByWork(WorkKey(record.job))) {
    decision.outcome = v1::SubmitResponse::JOINED;
    decision.job_id = active->job.id();
    record = {active->job, active->lease};
  } else {
    record.job.set_forced(submission.force && !submission.unverified_wheel);
    if (submission.unverified_wheel && submission.unverified_wheel->name == lookup.name)
      *record.job.mutable_kept_wheel() = submission.unverified_wheel->wheel;
    if (all_workers_are_known_) RETURN_IF_ERROR(CheckToolchainObtainable(record.job, view_));
    ++draft.new_jobs;
  }
  const v1::Asker* earlier = FindAsker(record.job, call.caller.name);
  if (earlier == nullptr || earlier->withdrawn()) ++draft.added.jobs;
  if (!AddAsker(call.caller.name, call.priority, record.job)) return decision;
  if (call.priority == v1::Asker::HIGH) ++draft.added.high;
  draft.records.push_back(std::move(record));
  return decision;
}

absl::Status CheckToolchainObtainable(const v1::Job& job, const SchedulerView& view) {
  if (view.index.available.empty() && view.index.held.empty()) return absl::OkStatus();
  ActiveJob placed{{WithNeedsOfAttempt(job)}};
  placed.equivalence_class = ClassOf(placed.job);
  if (const std::optional<std::string> why = WhyNoToolchain(placed, view)) return absl::FailedPreconditionError(*why);
  // An import's owner is waiting for the verdict, and loses nothing by trying again later.
  const WaitReason wait = KindOf(job) == JobKind::kImport ? ExplainWait(placed, view) : WaitReason();
  return wait.blocked ? absl::FailedPreconditionError(wait.reason) : absl::OkStatus();
}

absl::Status AdmissionController::CheckQuotas(const std::string& user, const Draft& draft) const {
  const Policy& policy = view_.policy;
  const UserUsage before = view_.jobs.UsageOf(user);
  const Added pending = added_.contains(user) ? added_.at(user) : Added();
  if (const int jobs = before.all.jobs + pending.jobs + draft.added.jobs;
      draft.added.jobs > 0 && jobs > policy.jobs_per_user) {
    return absl::FailedPreconditionError(
        absl::StrCat(user, " would have ", jobs, " jobs waiting or running, and the quota is ", policy.jobs_per_user,
                     "; wait, cancel some, or have jobs_per_user raised in the coordinator's config"));
  }
  if (const int high = before.by_level.back().jobs + pending.high + draft.added.high;
      draft.added.high > 0 && high > policy.high_per_user) {
    return absl::FailedPreconditionError(
        absl::StrCat(user, " would have ", high, " jobs of high priority, and the quota is ", policy.high_per_user,
                     "; leave --priority out, or submit one of the others again without it"));
  }
  if (draft.new_jobs > 0 && view_.jobs.size() + new_jobs_ + draft.new_jobs > kMaxActiveJobs) {
    return absl::FailedPreconditionError(absl::StrCat("the farm would be over its limit of ", kMaxActiveJobs,
                                                      " jobs waiting or running; try again when some have ended"));
  }
  return absl::OkStatus();
}

}  // namespace wheelfarm
