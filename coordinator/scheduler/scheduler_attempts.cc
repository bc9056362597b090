// The dispatcher's calls by which a running attempt reports.
#include <spdlog/spdlog.h>

#include "common/base/status.h"
#include "common/base/text.h"
#include "common/diagnosis/explain.h"
#include "common/spec/identity.h"
#include "coordinator/scheduler/placement.h"
#include "coordinator/scheduler/requirements.h"
#include "coordinator/scheduler/scheduler.h"

namespace wheelfarm {
namespace {

absl::Status Superseded() { return absl::AbortedError("the attempt no longer owns its job"); }

}  // namespace

absl::Status Scheduler::CheckOwner(const std::string& attempt_id, const std::string& worker_id) {
  const std::lock_guard lock(mutex_);
  const ActiveJob* active = jobs_.OfAttempt(attempt_id);
  if (active == nullptr || active->lease->worker_id == worker_id) return absl::OkStatus();
  return absl::PermissionDeniedError("that attempt is another worker's");
}

absl::Status Scheduler::CheckRunning(const std::string& attempt_id) {
  const std::lock_guard lock(mutex_);
  const ActiveJob* active = jobs_.OfAttempt(attempt_id);
  if (active == nullptr) return Superseded();
  // Its log may be archived as soon as the end is on the disk, and nothing must be added after that.
  return active->is_ending ? absl::UnavailableError("the attempt may be ending; try again") : absl::OkStatus();
}

absl::Status Scheduler::CheckHasAttempt(const std::string& worker_id) {
  const std::lock_guard lock(mutex_);
  return jobs_.On(worker_id).empty() ? Superseded() : absl::OkStatus();
}

absl::StatusOr<v1::Job> Scheduler::JobOfAttempt(const std::string& attempt_id) {
  const std::lock_guard lock(mutex_);
  if (const ActiveJob* active = jobs_.OfAttempt(attempt_id)) return active->job;
  return Superseded();
}

std::size_t Scheduler::RecordProgress(const std::string& attempt_id, const v1::Progress& progress) {
  const std::lock_guard lock(mutex_);
  if (ActiveJob* active = jobs_.OfAttempt(attempt_id)) {
    v1::Progress& known = *active->job.mutable_attempts()->rbegin()->mutable_progress();
    const bool is_further = known.step() != progress.step() || known.actions_done() != progress.actions_done();
    known = progress;
    if (is_further && on_job_change_) on_job_change_(active->job);
    jobs_.NotifyWatchers(*active);
  }
  return jobs_.running_count();
}

absl::Status Scheduler::KeepWheel(const std::string& attempt_id, const v1::KeptWheel& wheel) {
  const ChangeLock lock(*this);
  const ActiveJob* active = jobs_.OfAttempt(attempt_id);
  if (active == nullptr) return Superseded();
  if (active->job.has_kept_wheel()) return absl::OkStatus();  // A repeat of the call overtook it.
  JobRecord record{active->job, active->lease};
  *record.job.mutable_kept_wheel() = wheel;
  return Commit({std::move(record)}, Now());
}

absl::Status Scheduler::EndAttempt(const std::string& attempt_id, AttemptEnd end) {
  const ChangeLock lock(*this);
  const absl::Time now = Now();
  const ActiveJob* active = jobs_.OfAttempt(attempt_id);
  if (active == nullptr) {
    ASSIGN_OR_RETURN(const v1::Attempt::State recorded,
                     AwaitDisk([&] { return ReadAttemptState(database_, attempt_id); }));
    return recorded == end.state ? absl::OkStatus() : Superseded();
  }
  if (end.state == v1::Attempt::FAILED && end.diagnosis.retry() == kRetryElsewhere) {
    end.could_go_elsewhere =
        SomeWorkerFits(active->job, registry_.index().available, fits_, [&](const v1::Worker& other) {
          return other.name() != active->attempt().worker_name() && !IsSuspect(active->job, other);
        });
    if (!end.could_go_elsewhere && now < reconnect_grace_end_)
      return absl::UnavailableError("the coordinator has just started, and has yet to hear from the other workers");
  }
  const JobRecord record = WithAttemptEnded(active->job, std::move(end), policy_, now);
  RETURN_IF_ERROR(Commit({record}, now));
  if (const absl::Status reviewed =
          record.job.state() == v1::Job::SUCCEEDED ? UpdateQuarantine(record.job, now) : absl::OkStatus();
      !reviewed.ok()) {
    spdlog::warn("cannot review the workers: {}", std::string(reviewed.message()));
  }
  PlaceIfPossible(now);
  return absl::OkStatus();
}

absl::StatusOr<std::vector<std::string>> Scheduler::OpenCache(const std::string& attempt_id,
                                                              const std::string& fingerprint,
                                                              const std::string& token_sha256) {
  const ChangeLock lock(*this);
  const absl::Time now = Now();
  const ActiveJob* active = jobs_.OfAttempt(attempt_id);
  if (active == nullptr) return Superseded();
  const std::string recorded = active->attempt().toolchain_fingerprint();
  if (!IsValidName(fingerprint) || (!recorded.empty() && recorded != fingerprint)) {
    return absl::InvalidArgumentError("an attempt has one fingerprint, of 1 to 64 letters and digits");
  }
  std::vector<std::string> namespaces = CacheNamespaces(active->job.spec(), fingerprint);
  if (!recorded.empty()) return namespaces;
  JobRecord record{active->job, active->lease};
  record.job.mutable_attempts()->rbegin()->set_toolchain_fingerprint(fingerprint);
  record.lease->cache_token_sha256 = token_sha256;
  const bool was_preparing = !record.lease->supply.layers().empty();
  RETURN_IF_ERROR(Commit({std::move(record)}, now));
  if (was_preparing) PlaceIfPossible(now);  // It prepares no more, whether or not its layers could be stored.
  return namespaces;
}

}  // namespace wheelfarm
