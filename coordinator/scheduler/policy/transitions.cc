#include "coordinator/scheduler/policy/transitions.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>

#include "common/checks/report.h"
#include "common/diagnosis/diagnoser.h"
#include "common/spec/job_kind.h"

namespace wheelfarm {
namespace {

JobRecord Ended(v1::Job job, v1::Job::State state, absl::Time now) {
  job.set_state(state);
  if (KindOf(job) == JobKind::kGpuCheck) job.clear_kept_wheel();  // The wheel is another job's.
  *job.mutable_end_time() = ToTimestamp(now);
  return {std::move(job), std::nullopt};
}

bool IsFault(const v1::Attempt& attempt) {
  return attempt.state() == v1::Attempt::WORKER_FAULT || attempt.state() == v1::Attempt::LOST;
}

bool IsWorthRetrying(const v1::Job& job, const AttemptEnd& end) {
  if (FailedCheck(end.report) != nullptr) return false;  // The same wheel would fail again.
  const std::string& retry = end.diagnosis.retry();
  // Halving --jobs ends by itself, so these retries need no limit.
  if (retry == kRetryFewerJobs) return job.attempts().rbegin()->progress().parallel_jobs() > 1;
  const auto was_unchanged_retry = [](const v1::Attempt& attempt) {
    return attempt.state() == v1::Attempt::FAILED && attempt.diagnosis().retry() != kRetryFewerJobs;
  };
  return (retry == kRetrySame || (retry == kRetryElsewhere && end.could_go_elsewhere)) &&
         absl::c_count_if(job.attempts(), was_unchanged_retry) <= kMaxUnchangedRetries;
}

JobRecord Failed(v1::Job job, std::string failure, absl::Time now) {
  v1::Diagnosis& diagnosis = *job.mutable_diagnosis() = job.attempts().rbegin()->diagnosis();
  if (diagnosis.cause().empty()) {
    diagnosis.set_cause("unknown");
    diagnosis.set_retry(kRetryElsewhere);
    diagnosis.set_summary("The worker did not report on the build.");
    diagnosis.set_fix("Read the worker's own log, and submit the request again.");
  }
  job.set_failure(std::move(failure));
  return Ended(std::move(job), v1::Job::FAILED, now);
}

}  // namespace

int MaxParallelJobs(const v1::Job& job) {
  int max_jobs = 0;
  for (const v1::Attempt& attempt : job.attempts()) {
    if (attempt.diagnosis().retry() == kRetryFewerJobs) max_jobs = std::max(1, attempt.progress().parallel_jobs() / 2);
  }
  return max_jobs;
}

JobRecord WithAttemptStarted(v1::Job job, const std::string& attempt_id, Lease lease, const std::string& worker_name,
                             absl::Time now) {
  job.set_state(v1::Job::RUNNING);
  v1::Attempt& attempt = *job.add_attempts();
  attempt.set_id(attempt_id);
  attempt.set_number(job.attempts_size());
  attempt.set_state(v1::Attempt::RUNNING);
  attempt.set_kind(job.has_kept_wheel() ? v1::Attempt::VERIFY : v1::Attempt::BUILD);
  attempt.set_worker_name(worker_name);
  attempt.set_toolchain(lease.supply.root().name());
  *attempt.mutable_start_time() = ToTimestamp(now);
  attempt.mutable_progress();  // The store always returns a progress, so it is set here too.
  return {std::move(job), std::move(lease)};
}

JobRecord WithAttemptEnded(v1::Job job, AttemptEnd end, const Policy& policy, absl::Time now) {
  v1::Attempt& attempt = *job.mutable_attempts()->rbegin();
  attempt.set_state(end.state);
  attempt.set_failure(end.failure);
  *attempt.mutable_end_time() = ToTimestamp(now);
  if (end.progress) *attempt.mutable_progress() = *end.progress;
  if (!end.report.checks().empty()) *attempt.mutable_report() = end.report;
  if (!end.diagnosis.cause().empty()) *attempt.mutable_diagnosis() = end.diagnosis;
  if (end.profile.ByteSizeLong() > 0) *attempt.mutable_profile() = std::move(end.profile);

  if (end.state == v1::Attempt::SUCCEEDED) {
    job.clear_kept_wheel();
    if (!MakesWheel(KindOf(job))) return Ended(std::move(job), v1::Job::SUCCEEDED, now);
    v1::Wheel& wheel = *job.mutable_wheel() = std::move(end.wheel);
    wheel.set_job_id(job.id());
    wheel.set_spec_id(job.spec_id());
    *wheel.mutable_report() = end.report;
    wheel.set_state(v1::Wheel::PUBLISHED);
    *wheel.mutable_use_time() = *wheel.mutable_create_time() = ToTimestamp(now);
    return Ended(std::move(job), v1::Job::SUCCEEDED, now);
  }
  if (end.state == v1::Attempt::CANCELLED) return Ended(std::move(job), v1::Job::CANCELLED, now);
  if (end.state == v1::Attempt::FAILED && !IsWorthRetrying(job, end)) return Failed(std::move(job), end.failure, now);
  if (absl::c_count_if(job.attempts(), IsFault) >= policy.max_faults) {
    std::string failure = absl::StrCat("workers failed it ", policy.max_faults, " times, last ", attempt.worker_name(),
                                       ": ", end.failure);
    return Failed(std::move(job), std::move(failure), now);
  }
  if (job.attempts_size() >= kMaxAttempts)
    return Failed(std::move(job), absl::StrCat("it was started ", kMaxAttempts, " times, and never finished"), now);
  job.set_state(v1::Job::WAITING);
  return {std::move(job), std::nullopt};
}

absl::Time RetryTime(const v1::Job& job, const Policy& policy) {
  // Fewer parallel compiles, or another worker, can be tried at once.
  const auto needs_time = [](const v1::Attempt& attempt) {
    return IsFault(attempt) || (attempt.state() == v1::Attempt::FAILED && attempt.diagnosis().retry() == kRetrySame);
  };
  if (job.attempts().empty() || !needs_time(*job.attempts().rbegin())) return absl::InfinitePast();
  return FromTimestamp(job.attempts().rbegin()->end_time()) +
         policy.backoff().After(static_cast<int>(absl::c_count_if(job.attempts(), needs_time)));
}

JobRecord WithToolchainFailure(v1::Job job, std::string why, absl::Time now) {
  v1::Diagnosis& diagnosis = *job.mutable_diagnosis();
  diagnosis.set_cause("toolchain-unavailable");
  diagnosis.set_retry(kRetryElsewhere);
  diagnosis.set_summary("No worker has the toolchain, or a way to get it.");
  diagnosis.set_fix("Supply what the failure names, and submit the request again.");
  job.set_failure(std::move(why));
  return Ended(std::move(job), v1::Job::FAILED, now);
}

JobRecord WithJobCancelled(v1::Job job, absl::Time now) {
  if (job.state() == v1::Job::RUNNING)
    return WithAttemptEnded(std::move(job), {.state = v1::Attempt::CANCELLED}, {}, now);
  return Ended(std::move(job), v1::Job::CANCELLED, now);
}

v1::Asker* FindAsker(v1::Job& job, const std::string& user) {
  const auto found =
      absl::c_find_if(*job.mutable_askers(), [&](const v1::Asker& asker) { return asker.user() == user; });
  return found == job.mutable_askers()->end() ? nullptr : &*found;
}

}  // namespace wheelfarm
