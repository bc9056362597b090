#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <thread>

#include "worker/client/coordinator_client.h"
#include "worker/config/setup.h"
#include "worker/helper/action_runner.h"
#include "worker/local_store/disk_manager.h"

namespace wheelfarm {

// Helps one build, on threads of its own. It assembles the build's toolchain, and then runs the actions that it is
// given. It shares no writable file with any other build, and removes its directory when it ends. It is thread-safe.
class HelpSession {
 public:
  // What a session needs of its worker. All of it must outlive the session.
  struct Host {
    const WorkerSetup& setup;
    int cores;
    DiskManager& disk_manager;
    CoordinatorClient& client;
    // This is called when the session has become ready, or has declined.
    std::function<void()> on_change;
  };

  HelpSession(v1::HelpAssignment assignment, Host host);

  // Stops the session, and waits for it to end.
  ~HelpSession();

  const v1::HelpAssignment& assignment() const { return assignment_; }

  // Adds the session's state and its leases to a request.
  void Describe(v1::TakeActionsRequest& request) const;

  // Only a session that has said that it is ready gets leases.
  void Start(const v1::ActionLease& lease);
  void Cancel(const std::string& lease_id);

  void Stop();
  bool has_ended() const { return has_ended_; }

 private:
  absl::Status PrepareAndServe();
  void Serve(const ActionRunner::Options& options, int64_t max_input_bytes);
  void RunSlot(ActionRunner& runner);

  const v1::HelpAssignment assignment_;
  const Host host_;
  const fs::path directory_;
  CancellationToken stop_;
  std::atomic<bool> has_ended_ = false;

  mutable Mutex mutex_;
  CondVar changed_;
  bool is_ready_ ABSL_GUARDED_BY(mutex_) = false;
  // Why the session cannot help, or empty.
  std::string obstacle_ ABSL_GUARDED_BY(mutex_);
  std::deque<v1::ActionLease> waiting_ ABSL_GUARDED_BY(mutex_);
  // Every lease that has not been reported, with the token that cancels it.
  std::map<std::string, CancellationToken> leases_ ABSL_GUARDED_BY(mutex_);

  std::thread thread_;
};

}  // namespace wheelfarm
