#include "worker/helper/helper.h"

#include <absl/algorithm/container.h>

namespace wheelfarm {

Helper::Helper(const WorkerSetup& setup, int cores, DiskManager& disk_manager, CoordinatorClient& client)
    : host_{setup, cores, disk_manager, client, [this] { InterruptPoll(); }}, poller_([this] { Poll(); }) {}

Helper::~Helper() {
  mutex_.Lock();
  is_ending_ = true;
  changed_.NotifyAll();
  mutex_.Unlock();
  InterruptPoll();
  poller_.join();
}

void Helper::SetAssignments(const std::vector<v1::HelpAssignment>& assignments) {
  const MutexLock lock(mutex_);
  stopping_.remove_if([](const HelpSession& session) { return session.has_ended(); });
  // A token belongs to one assignment, and a restarted coordinator knows none of the earlier ones.
  const auto is_for = [](const HelpSession& session, const v1::HelpAssignment& assignment) {
    return session.assignment().cache_token() == assignment.cache_token();
  };
  for (auto next = sessions_.begin(); next != sessions_.end();) {
    const auto session = next++;
    if (absl::c_any_of(assignments, std::bind_front(is_for, std::cref(*session)))) continue;
    session->Stop();
    stopping_.splice(stopping_.end(), sessions_, session);
  }
  for (const v1::HelpAssignment& assignment : assignments) {
    if (absl::c_none_of(sessions_, [&](const HelpSession& session) { return is_for(session, assignment); }))
      sessions_.emplace_back(assignment, host_);
  }
  changed_.NotifyAll();
}

void Helper::Poll() {
  const auto has_work = [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return is_ending_ || !sessions_.empty(); };
  mutex_.Lock();
  for (changed_.Wait(mutex_, has_work); !is_ending_; changed_.Wait(mutex_, has_work)) {
    const auto interrupted = std::make_shared<CancellationToken>();
    poll_mutex_.Lock();
    current_poll_ = interrupted;
    poll_mutex_.Unlock();
    v1::TakeActionsRequest request;
    for (const HelpSession& session : sessions_) session.Describe(request);
    mutex_.Unlock();
    const absl::StatusOr<v1::TakeActionsResponse> response = host_.client.TakeActions(request, *interrupted);
    if (!response.ok()) interrupted->Wait(absl::Seconds(1));
    mutex_.Lock();
    if (response.ok()) Deliver(*response);
  }
  mutex_.Unlock();
}

void Helper::Deliver(const v1::TakeActionsResponse& response) {
  for (HelpSession& session : sessions_) {
    for (const std::string& id : response.cancelled_lease_ids()) session.Cancel(id);
    for (const v1::ActionLease& lease : response.leases()) {
      if (lease.attempt_id() == session.assignment().attempt().attempt_id()) session.Start(lease);
    }
  }
}

void Helper::InterruptPoll() {
  const MutexLock lock(poll_mutex_);
  if (current_poll_ != nullptr) current_poll_->Cancel();
}

}  // namespace wheelfarm
