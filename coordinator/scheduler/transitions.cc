#include "coordinator/scheduler/transitions.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>

namespace wheelfarm {
namespace {

JobRecord Ended(v1::Job job, v1::Job::State state, absl::Time now) {
  job.set_state(state);
  *job.mutable_end_time() = ToTimestamp(now);
  return {std::move(job), std::nullopt};
}

bool IsFault(const v1::Attempt& attempt) {
  return attempt.state() == v1::Attempt::WORKER_FAULT || attempt.state() == v1::Attempt::LOST;
}

}  // namespace

JobRecord WithAttemptStarted(v1::Job job, const std::string& attempt_id, Lease lease, const std::string& worker_name,
                             const v1::Toolchain& toolchain, absl::Time now) {
  job.set_state(v1::Job::RUNNING);
  v1::Attempt& attempt = *job.add_attempts();
  attempt.set_id(attempt_id);
  attempt.set_number(job.attempts_size());
  attempt.set_state(v1::Attempt::RUNNING);
  attempt.set_worker_name(worker_name);
  attempt.set_toolchain(toolchain.name());
  attempt.set_toolchain_fingerprint(toolchain.fingerprint());
  *attempt.mutable_start_time() = ToTimestamp(now);
  attempt.mutable_progress();  // Present from the start, as it is when read back from the store.
  return {std::move(job), std::move(lease)};
}

JobRecord WithAttemptEnded(v1::Job job, AttemptEnd end, absl::Time now) {
  v1::Attempt& attempt = *job.mutable_attempts()->rbegin();
  attempt.set_state(end.state);
  attempt.set_failure(end.failure);
  *attempt.mutable_end_time() = ToTimestamp(now);
  if (end.progress) *attempt.mutable_progress() = *end.progress;
  if (!end.report.checks().empty()) *attempt.mutable_report() = end.report;

  if (end.state == v1::Attempt::SUCCEEDED) {
    v1::Wheel& wheel = *job.mutable_wheel() = std::move(end.wheel);
    wheel.set_job_id(job.id());
    wheel.set_spec_id(job.spec_id());
    *wheel.mutable_report() = end.report;
    *wheel.mutable_create_time() = ToTimestamp(now);
    return Ended(std::move(job), v1::Job::SUCCEEDED, now);
  }
  if (end.state == v1::Attempt::CANCELLED) return Ended(std::move(job), v1::Job::CANCELLED, now);
  if (end.state == v1::Attempt::FAILED) {
    job.set_failure(end.failure);
    return Ended(std::move(job), v1::Job::FAILED, now);
  }
  if (absl::c_count_if(job.attempts(), IsFault) >= kMostFaults) {
    job.set_failure(
        absl::StrCat("workers failed it ", kMostFaults, " times, last ", attempt.worker_name(), ": ", end.failure));
    return Ended(std::move(job), v1::Job::FAILED, now);
  }
  job.set_state(v1::Job::WAITING);
  return {std::move(job), std::nullopt};
}

JobRecord WithJobCancelled(v1::Job job, absl::Time now) {
  if (job.state() == v1::Job::RUNNING) return WithAttemptEnded(std::move(job), {.state = v1::Attempt::CANCELLED}, now);
  return Ended(std::move(job), v1::Job::CANCELLED, now);
}

}  // namespace wheelfarm
