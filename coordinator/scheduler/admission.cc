#include "coordinator/scheduler/admission.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>

#include "common/base/status.h"
#include "common/spec/identity.h"
#include "coordinator/scheduler/stand_ins.h"
#include "coordinator/scheduler/transitions.h"
#include "coordinator/scheduler/waiting.h"
#include "coordinator/store/wheel_records.h"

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

absl::StatusOr<std::vector<Precedent>> FindPrecedents(Database& database, const Petition& petition) {
  std::vector<Precedent> precedents;
  for (const Submission& submission : petition.submissions) {
    const Order& order = submission.order;
    Precedent& precedent = precedents.emplace_back();
    ASSIGN_OR_RETURN(const std::vector<v1::Wheel> family, WheelsOfFamily(database, FamilyId(order.spec)));
    if (const v1::Wheel* answer = submission.force ? nullptr : FindAnswer(order, family)) {
      ASSIGN_OR_RETURN(precedent.built, ReadJob(database, answer->job_id()));
    } else {
      ASSIGN_OR_RETURN(precedent.name, NextWheelName(database, order.spec_id, order.variant));
    }
  }
  return precedents;
}

v1::Job NewJob(const Order& order, const WheelName& name, absl::Time now) {
  v1::Job job;
  job.set_state(v1::Job::WAITING);
  job.set_spec_id(order.spec_id);
  *job.mutable_spec() = order.spec;
  job.set_variant(name.label);
  *job.mutable_needs() = order.needs;
  if (order.request) *job.mutable_request() = *order.request;
  job.set_preflight(order.preflight);
  job.set_build_number(name.build_number);
  *job.mutable_create_time() = ToTimestamp(now);
  return job;
}

bool Admissions::Overlaps(const Petition& petition) const {
  return absl::c_any_of(petition.submissions,
                        [&](const Submission& submission) { return spec_ids_.contains(submission.order.spec_id); });
}

absl::StatusOr<std::vector<Admissions::Verdict>> Admissions::Consider(const Petition& petition,
                                                                      const std::vector<Precedent>& precedents) {
  if (!v1::Asker::Priority_IsValid(petition.priority))
    return absl::InvalidArgumentError("priority must be LOW, NORMAL or HIGH");
  const std::string& user = petition.caller.name;
  Draft draft;
  std::vector<Verdict> verdicts;
  for (const Submission& submission : petition.submissions) {
    absl::StatusOr<Verdict> verdict = Judge(submission, precedents.at(verdicts.size()), petition, draft);
    if (!verdict.ok() && precedents.size() > 1)
      return WithContext(verdict.status(),
                         absl::StrCat(submission.order.spec.version(), "+", submission.order.variant));
    ASSIGN_OR_RETURN(verdicts.emplace_back(), std::move(verdict));
  }
  RETURN_IF_ERROR(CheckQuotas(user, draft));
  for (JobRecord& record : draft.records) {
    spec_ids_.insert(record.job.spec_id());
    deeds_.push_back({petition.caller, record.job.id() != 0          ? "join"
                                       : IsImport(record.job.spec()) ? "import"
                                                                     : "submit"});
    records_.push_back(std::move(record));
  }
  added_[user].jobs += draft.added.jobs;
  added_[user].high += draft.added.high;
  new_jobs_ += draft.new_jobs;
  return verdicts;
}

absl::StatusOr<Admissions::Verdict> Admissions::Judge(const Submission& submission, const Precedent& precedent,
                                                      const Petition& petition, Draft& draft) const {
  if (const std::optional<v1::Job>& built = precedent.built) {
    const bool is_same = built->spec_id() == submission.order.spec_id;
    return Verdict{is_same ? v1::SubmitResponse::ALREADY_BUILT : v1::SubmitResponse::COVERED, *built, built->id()};
  }
  JobRecord record{NewJob(submission.order, precedent.name, outlook_.now)};
  Verdict verdict{.outcome = v1::SubmitResponse::CREATED, .record = records_.size() + draft.records.size()};
  if (const ActiveJob* active = outlook_.jobs.OfWork(WorkKey(record.job))) {
    verdict.outcome = v1::SubmitResponse::JOINED;
    verdict.job_id = active->job.id();
    record = {active->job, active->lease};
  } else {
    record.job.set_forced(submission.force && !submission.leftover);
    if (submission.leftover && submission.leftover->name == precedent.name)
      *record.job.mutable_kept_wheel() = submission.leftover->wheel;
    if (all_workers_are_known_) RETURN_IF_ERROR(CheckCanCome(record.job, outlook_));
    ++draft.new_jobs;
  }
  const v1::Asker* earlier = FindAsker(record.job, petition.caller.name);
  if (earlier == nullptr || earlier->withdrawn()) ++draft.added.jobs;
  if (!AddAsker(petition.caller.name, petition.priority, record.job)) return verdict;
  if (petition.priority == v1::Asker::HIGH) ++draft.added.high;
  draft.records.push_back(std::move(record));
  return verdict;
}

absl::Status CheckCanCome(const v1::Job& job, const Outlook& outlook) {
  if (outlook.crews.available.empty() && outlook.crews.held.empty()) return absl::OkStatus();
  ActiveJob placed{{AsItIsPlaced(job)}};
  placed.kind = KindOf(placed.job);
  if (const std::optional<std::string> why = WhyNoToolchain(placed, outlook))
    return absl::FailedPreconditionError(*why);
  // An import's owner is waiting for the verdict, and loses nothing by trying again later.
  const Wait wait = IsImport(job.spec()) ? ExplainWait(placed, outlook) : Wait();
  return wait.blocked ? absl::FailedPreconditionError(wait.reason) : absl::OkStatus();
}

absl::Status Admissions::CheckQuotas(const std::string& user, const Draft& draft) const {
  const Policy& policy = outlook_.policy;
  const Standing before = outlook_.jobs.StandingOf(user);
  const Added meanwhile = added_.contains(user) ? added_.at(user) : Added();
  if (const int jobs = before.all.jobs + meanwhile.jobs + draft.added.jobs;
      draft.added.jobs > 0 && jobs > policy.jobs_per_user) {
    return absl::FailedPreconditionError(
        absl::StrCat(user, " would have ", jobs, " jobs waiting or running, and the quota is ", policy.jobs_per_user,
                     "; wait, cancel some, or have jobs_per_user raised in the coordinator's config"));
  }
  if (const int high = before.by_level.back().jobs + meanwhile.high + draft.added.high;
      draft.added.high > 0 && high > policy.high_per_user) {
    return absl::FailedPreconditionError(
        absl::StrCat(user, " would have ", high, " jobs of high priority, and the quota is ", policy.high_per_user,
                     "; leave --priority out, or submit one of the others again without it"));
  }
  if (draft.new_jobs > 0 && outlook_.jobs.size() + new_jobs_ + draft.new_jobs > kMostActiveJobs) {
    return absl::FailedPreconditionError(absl::StrCat("the farm would be over its limit of ", kMostActiveJobs,
                                                      " jobs waiting or running; try again when some have ended"));
  }
  return absl::OkStatus();
}

}  // namespace wheelfarm
