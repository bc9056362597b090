#include "coordinator/scheduler/queue_state.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>

#include "coordinator/scheduler/policy/wait_reason.h"

namespace wheelfarm {
namespace {

// The forecast of a longer queue is made on a tick, and not for each reader.
constexpr std::size_t kMaxQueueForecastAtOnce = 200;
constexpr absl::Duration kMinForecastInterval = absl::Seconds(3);
constexpr absl::Duration kMaxForecastInterval = absl::Seconds(30);
constexpr absl::Duration kMinClockJump = absl::Milliseconds(250);

}  // namespace

std::string AutoscalerState::NoteFor(const v1::Job& job) const {
  if (Helps(job)) return status;
  return declined.contains(job.id()) ? declined.at(job.id()) : explain_too_small(job.needs().memory_mb());
}

QueueState::QueueState(Clock clock, Clock steady_clock, const Policy& policy, Holds holds, DurationEstimator durations)
    : clock(std::move(clock)),
      steady_clock(std::move(steady_clock)),
      policy(policy),
      skew(this->steady_clock ? this->clock() - this->steady_clock() : absl::ZeroDuration()),
      registry(this->policy, std::move(holds)),
      durations(std::move(durations)) {}

absl::Time QueueState::Now() {
  const absl::Time now = clock();
  const absl::Duration jump = steady_clock ? now - steady_clock() - skew : absl::ZeroDuration();
  if (absl::AbsDuration(jump) < kMinClockJump) return now;
  skew += jump;
  jobs.ShiftTimes(jump);
  registry.ShiftTimes(jump);
  reconnect_grace_end += jump;
  forecast_time += jump;
  return now;
}

bool QueueState::SyncEndsAttempts(const v1::SyncRequest& request, const std::string& worker_id) {
  return request.leaving() || absl::c_any_of(jobs.OnWorker(worker_id), [&](const ActiveJob* active) {
           return active->lease->run_id != request.run_id();
         });
}

void QueueState::ForecastIfDue(absl::Time now) {
  if (now - forecast_time < (is_forecast_stale ? kMinForecastInterval : kMaxForecastInterval)) return;
  Forecast(ViewAt(now));
  is_forecast_stale = false;
  forecast_time = now;
}

void QueueState::ForecastIfShort(absl::Time now) {
  if (jobs.size() <= kMaxQueueForecastAtOnce && std::exchange(is_forecast_stale, false)) Forecast(ViewAt(now));
}

v1::Job QueueState::Describe(const ActiveJob& active, absl::Time now) {
  v1::Job job = active.job;
  absl::Time end = absl::InfiniteFuture();
  if (active.lease) {
    const WorkerRegistry::WorkerState* known = registry.Find(active.lease->worker_id);
    job.set_worker_absent(known == nullptr || !known->worker.online());
    if (!job.worker_absent()) end = durations.ExpectedEnd(job, now);
  } else {
    ForecastIfShort(now);
    WaitReason wait = ExplainWait(active, ViewAt(now));
    if (autoscaler && wait.wants_worker) {
      wait.reason = absl::StrCat(wait.reason, "; ", autoscaler->NoteFor(job));
      wait.blocked = wait.blocked && !autoscaler->Helps(job);
    } else if (!wait.advice.empty()) {
      wait.reason = absl::StrCat(wait.reason, "; ", wait.advice);
    }
    job.set_waiting_reason(wait.is_queued && !placement_error.ok() ? std::string(placement_error.message())
                                                                   : wait.reason);
    job.set_blocked(wait.blocked);
    job.set_queue_position(active.position);
    if (wait.is_queued && active.expected_start != absl::InfiniteFuture()) {
      *job.mutable_expected_start_time() = ToTimestamp(active.expected_start);
      end = active.expected_start + durations.Estimate(job);
    }
  }
  if (end != absl::InfiniteFuture()) job.mutable_expected_end_time()->set_seconds(absl::ToUnixSeconds(end));
  return job;
}

}  // namespace wheelfarm
