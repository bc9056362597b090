#include "worker/worker_loop.h"

#include <absl/algorithm/container.h>
#include <spdlog/spdlog.h>

namespace wheelfarm {
namespace {

// Lets a script start the coordinator and its workers together.
constexpr absl::Duration kPatienceAtStart = absl::Seconds(10);
// The coordinator takes up to half a minute to miss a run whose machine lost power.
constexpr absl::Duration kPatienceWithEarlierRun = absl::Seconds(45);

absl::Duration PatienceWith(const absl::Status& status) {
  if (absl::IsAlreadyExists(status)) return kPatienceWithEarlierRun;
  if (absl::IsResourceExhausted(status)) return absl::InfiniteDuration();
  return absl::IsUnavailable(status) ? kPatienceAtStart : absl::ZeroDuration();
}

}  // namespace

bool WorkerLoop::is_stopping() const {
  return absl::c_any_of(running_, [](const Running& each) { return each.is_stopped && !each.attempt->HasEnded(); });
}

v1::SyncRequest WorkerLoop::NextRequest() {
  running_.remove_if([](const Running& each) { return each.is_stopped && each.attempt->HasEnded(); });
  v1::SyncRequest request;
  request.set_run_id(run_id_);
  *request.mutable_worker() = host_.Describe();
  request.set_wait(has_joined_);
  for (Running& each : running_) {
    *request.mutable_worker()->add_shares() = each.assignment.share();
    each.had_ended = each.attempt->HasEnded();
    // Clearing up may take minutes, and the share is to be offered as soon as it is free.
    each.is_stopped ? request.set_wait(false) : request.add_attempt_ids(each.assignment.attempt_id());
  }
  return request;
}

WorkerLoop::Next WorkerLoop::TakeReply(const absl::StatusOr<v1::SyncResponse>& reply, absl::Time now) {
  const absl::Status& status = reply.status();
  if (!running_.empty() || !has_joined_) last_busy_ = now;
  Next next = status.ok() ? Next() : TakeFailure(status, now);
  if (next.end) return next;
  if (std::exchange(last_status_, status) != status && (has_joined_ || absl::IsResourceExhausted(status)))
    status.ok() ? spdlog::info("the coordinator is back") : spdlog::warn("{}", std::string(status.message()));
  if (status.ok()) {
    has_joined_ = true;
    Obey(*reply);
  }
  if (!running_.empty() || now - last_busy_ < max_idle_) return next;
  spdlog::info("leaving, after {} without a job", absl::FormatDuration(max_idle_));
  return {.end = absl::OkStatus()};
}

WorkerLoop::Next WorkerLoop::TakeFailure(const absl::Status& status, absl::Time now) const {
  const bool is_final = has_joined_ ? absl::IsUnauthenticated(status) || absl::IsPermissionDenied(status)
                                    : now - start_ >= PatienceWith(status);
  return is_final ? Next{.end = status} : Next{absl::Milliseconds(has_joined_ ? 500 : 200)};
}

void WorkerLoop::Obey(const v1::SyncResponse& orders) {
  for (Running& each : running_) {
    const auto is_it = [&](const v1::Assignment& given) { return given.attempt_id() == each.assignment.attempt_id(); };
    if (absl::c_none_of(orders.assignments(), is_it) && !std::exchange(each.is_stopped, true)) each.attempt->Stop();
    if (!each.had_ended || each.is_stopped) continue;
    // Its own report was not taken, and this worker would otherwise renew its lease for ever.
    v1::FinishAttemptRequest report;
    report.set_attempt_id(each.assignment.attempt_id());
    report.set_state(v1::Attempt::WORKER_FAULT);
    report.set_failure("the coordinator did not take the attempt's report; are the two of one version?");
    host_.Report(report);
  }
  for (const v1::Assignment& given : orders.assignments()) {
    const auto is_it = [&](const Running& each) { return each.assignment.attempt_id() == given.attempt_id(); };
    if (absl::c_none_of(running_, is_it)) running_.push_back({given, host_.Start(given)});
  }
}

v1::SyncRequest WorkerLoop::Goodbye() {
  for (Running& each : running_) each.attempt->Stop();
  v1::SyncRequest request = NextRequest();
  request.set_wait(false);
  request.set_leaving(true);
  return request;
}

}  // namespace wheelfarm
