#pragma once

#include <list>
#include <memory>
#include <thread>
#include <vector>

#include "worker/helper/help_session.h"

namespace wheelfarm {

// Runs other workers' compiles while this worker has no job. It has a session for each build that it is told to help,
// and asks the coordinator for actions for as long as it has any. It is thread-safe.
class Helper {
 public:
  // The arguments must outlive the helper.
  Helper(const WorkerSetup& setup, int cores, DiskManager& disk_manager, CoordinatorClient& client);

  // Waits for the sessions to clean up.
  ~Helper();

  // Starts and stops sessions to match. A stopped session's actions are killed within a moment.
  void SetAssignments(const std::vector<v1::HelpAssignment>& assignments);

 private:
  void Poll();
  void Deliver(const v1::TakeActionsResponse& response) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  // Ends the current call, so that the next one can say what has changed.
  void InterruptPoll();

  const HelpSession::Host host_;

  Mutex poll_mutex_;
  std::shared_ptr<CancellationToken> current_poll_ ABSL_GUARDED_BY(poll_mutex_);

  Mutex mutex_ ABSL_ACQUIRED_BEFORE(poll_mutex_);
  CondVar changed_;
  bool is_ending_ ABSL_GUARDED_BY(mutex_) = false;
  std::list<HelpSession> sessions_ ABSL_GUARDED_BY(mutex_);
  std::list<HelpSession> stopping_ ABSL_GUARDED_BY(mutex_);

  std::thread poller_;
};

}  // namespace wheelfarm
