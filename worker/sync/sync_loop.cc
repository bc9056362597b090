#include "worker/sync/sync_loop.h"

#include <absl/algorithm/container.h>
#include <spdlog/spdlog.h>

#include "common/base/clock.h"

namespace wheelfarm {
namespace {

// This lets a script start the coordinator and its workers together.
constexpr absl::Duration kJoinRetryTimeout = absl::Seconds(10);
// The coordinator takes up to half a minute to notice that an earlier run's machine lost power.
constexpr absl::Duration kStaleRunTimeout = absl::Seconds(45);

constexpr absl::Duration kJoinTimeout = absl::Seconds(10);
constexpr absl::Duration kSyncTimeout = absl::Seconds(30);
constexpr absl::Duration kMaxCleanupWait = absl::Milliseconds(250);
constexpr absl::Duration kDeregisterTimeout = absl::Seconds(2);

absl::Duration JoinRetryTimeoutFor(const absl::Status& status) {
  if (absl::IsAlreadyExists(status)) return kStaleRunTimeout;
  if (absl::IsResourceExhausted(status)) return absl::InfiniteDuration();
  return absl::IsUnavailable(status) ? kJoinRetryTimeout : absl::ZeroDuration();
}

absl::Status SyncUntilEnd(SyncLoop& loop, CoordinatorClient& client, const CancellationToken& stop,
                          const std::function<void()>& on_joined) {
  while (true) {
    const bool had_joined = loop.has_joined();
    const absl::StatusOr<v1::SyncResponse> reply =
        client.Sync(loop.NextRequest(), had_joined ? kSyncTimeout : kJoinTimeout, stop);
    if (stop.cancelled()) return absl::OkStatus();
    const SyncLoop::Next next = loop.HandleReply(reply, SteadyNow());
    if (!had_joined && loop.has_joined()) on_joined();
    if (next.end) return *next.end;
    stop.Wait(next.pause);
    // Most attempts clean up at once, and their shares are then free in the next request.
    for (const absl::Time end = SteadyNow() + kMaxCleanupWait; loop.is_stopping() && SteadyNow() < end;) {
      if (stop.Wait(absl::Milliseconds(5))) break;
    }
  }
}

}  // namespace

bool SyncLoop::is_stopping() const {
  return absl::c_any_of(running_,
                        [](const Running& running) { return running.is_stopped && !running.attempt->HasEnded(); });
}

v1::SyncRequest SyncLoop::NextRequest() {
  running_.remove_if([](const Running& running) { return running.is_stopped && running.attempt->HasEnded(); });
  v1::SyncRequest request;
  request.set_run_id(run_id_);
  *request.mutable_worker() = host_.Describe();
  request.set_wait(has_joined_);
  for (const v1::HelpAssignment& help : helping_) request.add_helped_attempt_ids(help.attempt().attempt_id());
  for (Running& running : running_) {
    *request.mutable_worker()->add_shares() = running.assignment.share();
    running.had_ended = running.attempt->HasEnded();
    // Cleaning up may take minutes, and the share is to be offered as soon as it is free.
    running.is_stopped ? request.set_wait(false) : request.add_attempt_ids(running.assignment.attempt_id());
  }
  return request;
}

SyncLoop::Next SyncLoop::HandleReply(const absl::StatusOr<v1::SyncResponse>& reply, absl::Time now) {
  const absl::Status& status = reply.status();
  // A helper that has lost the coordinator is of no use, unlike an attempt.
  if (!running_.empty() || !has_joined_ || (status.ok() && !helping_.empty())) last_busy_ = now;
  Next next = status.ok() ? Next() : HandleFailure(status, now);
  if (next.end) return next;
  if (std::exchange(last_status_, status) != status && (has_joined_ || absl::IsResourceExhausted(status)))
    status.ok() ? spdlog::info("the coordinator is back") : spdlog::warn("{}", std::string(status.message()));
  if (status.ok()) {
    has_joined_ = true;
    Reconcile(*reply);
  }
  if (!running_.empty() || now - last_busy_ < max_idle_) return next;
  spdlog::info("leaving, after {} without a job", absl::FormatDuration(max_idle_));
  return {.end = absl::OkStatus()};
}

SyncLoop::Next SyncLoop::HandleFailure(const absl::Status& status, absl::Time now) const {
  const bool is_final = has_joined_ ? absl::IsUnauthenticated(status) || absl::IsPermissionDenied(status)
                                    : now - start_ >= JoinRetryTimeoutFor(status);
  return is_final ? Next{.end = status} : Next{absl::Milliseconds(has_joined_ ? 500 : 200)};
}

void SyncLoop::Reconcile(const v1::SyncResponse& response) {
  helping_.assign(response.help().begin(), response.help().end());
  host_.Help(helping_);
  for (Running& running : running_) {
    const auto matches = [&](const v1::Assignment& assigned) {
      return assigned.attempt_id() == running.assignment.attempt_id();
    };
    if (absl::c_none_of(response.assignments(), matches) && !std::exchange(running.is_stopped, true))
      running.attempt->Stop();
    if (!running.had_ended || running.is_stopped) continue;
    // The attempt's own report was refused, and this worker would otherwise renew its lease for ever.
    v1::FinishAttemptRequest report;
    report.set_attempt_id(running.assignment.attempt_id());
    report.set_state(v1::Attempt::WORKER_FAULT);
    report.set_failure("the coordinator did not take the attempt's report; are the two of one version?");
    host_.Report(report);
  }
  for (const v1::Assignment& assigned : response.assignments()) {
    const auto matches = [&](const Running& running) {
      return running.assignment.attempt_id() == assigned.attempt_id();
    };
    if (absl::c_none_of(running_, matches)) running_.push_back({assigned, host_.Start(assigned)});
  }
}

v1::SyncRequest SyncLoop::Deregister() {
  for (Running& running : running_) running.attempt->Stop();
  helping_.clear();
  host_.Help(helping_);
  v1::SyncRequest request = NextRequest();
  request.set_wait(false);
  request.set_leaving(true);
  return request;
}

absl::Status RunSyncLoop(SyncLoop& loop, CoordinatorClient& client, const CancellationToken& stop,
                         const std::function<void()>& on_joined) {
  absl::Status status = SyncUntilEnd(loop, client, stop, on_joined);
  // If this call is lost, the lease expires.
  if (loop.has_joined()) client.Sync(loop.Deregister(), kDeregisterTimeout, CancellationToken()).status().IgnoreError();
  return status;
}

}  // namespace wheelfarm
