#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <string>

#include "wheelfarm/v1/workers.pb.h"
#include "worker/client/coordinator_client.h"

namespace wheelfarm {

// Decides what a worker sends in each Sync call, and starts and stops attempts to match the reply. It makes no call and
// reads no clock itself, so the simulation runs it too. It is not thread-safe.
class SyncLoop {
 public:
  // A running attempt. Its destructor waits for it to end.
  class Attempt {
   public:
    virtual ~Attempt() = default;
    virtual void Stop() = 0;
    // Returns whether the attempt has reported and cleaned up.
    virtual bool HasEnded() const = 0;
  };

  // The machine on which attempts run.
  class Host {
   public:
    virtual ~Host() = default;
    virtual v1::Worker Describe() = 0;
    virtual std::unique_ptr<Attempt> Start(const v1::Assignment& assignment) = 0;
    // Sends a report with one try.
    virtual void Report(const v1::FinishAttemptRequest& report) = 0;
    // Helps exactly these attempts of other workers from now on. It must not wait.
    virtual void Help(const std::vector<v1::HelpAssignment>& assignments) = 0;
  };

  struct Next {
    absl::Duration pause;
    // If this is set, the worker exits with that outcome.
    std::optional<absl::Status> end;
  };

  // The loop ends once the worker has had no job, and has helped no build, for `max_idle`.
  SyncLoop(Host& host, std::string run_id, absl::Duration max_idle, absl::Time now)
      : host_(host), run_id_(std::move(run_id)), max_idle_(max_idle), start_(now), last_busy_(now) {}

  // Call these two alternately. The loop gives up on an unreachable coordinator only before it has joined.
  v1::SyncRequest NextRequest();
  Next HandleReply(const absl::StatusOr<v1::SyncResponse>& reply, absl::Time now);

  // Stops every attempt, and returns the request that hands their jobs back.
  v1::SyncRequest Deregister();

  bool has_joined() const { return has_joined_; }
  bool is_idle() const { return running_.empty(); }
  // Returns whether an attempt that was told to stop has yet to clean up.
  bool is_stopping() const;

 private:
  struct Running {
    v1::Assignment assignment;
    std::unique_ptr<Attempt> attempt;
    bool is_stopped = false;
    // Whether the attempt had ended when the last request was made.
    bool had_ended = false;
  };

  Next HandleFailure(const absl::Status& status, absl::Time now) const;
  void Reconcile(const v1::SyncResponse& response);

  Host& host_;
  const std::string run_id_;
  const absl::Duration max_idle_;
  const absl::Time start_;
  absl::Time last_busy_;
  bool has_joined_ = false;
  absl::Status last_status_;
  std::list<Running> running_;
  std::vector<v1::HelpAssignment> helping_;
};

// Drives `loop` with real calls and the real clock, until it ends or `stop` is cancelled, and then deregisters. Calls
// `on_joined` after the first reply from the coordinator. Returns the outcome with which the worker is to exit.
absl::Status RunSyncLoop(SyncLoop& loop, CoordinatorClient& client, const CancellationToken& stop,
                         const std::function<void()>& on_joined);

}  // namespace wheelfarm
