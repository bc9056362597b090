#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <list>
#include <memory>
#include <optional>
#include <string>

#include "wheelfarm/v1/workers.pb.h"

namespace wheelfarm {

// What a worker says in each Sync, and what it does about the reply. It makes no call and reads no clock itself, so the
// simulation runs it too. Not thread-safe.
class WorkerLoop {
 public:
  // One that is under way. Destroying it waits for its end.
  class Attempt {
   public:
    virtual ~Attempt() = default;
    virtual void Stop() = 0;
    // Whether it has reported and cleared up.
    virtual bool HasEnded() const = 0;
  };

  // The machine.
  class Host {
   public:
    virtual ~Host() = default;
    virtual v1::Worker Describe() = 0;
    virtual std::unique_ptr<Attempt> Start(const v1::Assignment& assignment) = 0;
    // Sends that report once.
    virtual void Report(const v1::FinishAttemptRequest& report) = 0;
  };

  struct Next {
    absl::Duration pause;
    // If it is set, the worker leaves with that outcome.
    std::optional<absl::Status> end;
  };

  // It leaves once it has had no job for `max_idle`.
  WorkerLoop(Host& host, std::string run_id, absl::Duration max_idle, absl::Time now)
      : host_(host), run_id_(std::move(run_id)), max_idle_(max_idle), start_(now), last_busy_(now) {}

  // Calls to these two alternate. Before it has joined, it gives up on a coordinator that is away; later it never does.
  v1::SyncRequest NextRequest();
  Next TakeReply(const absl::StatusOr<v1::SyncResponse>& reply, absl::Time now);

  // Stops every attempt, and returns the request that hands their jobs back.
  v1::SyncRequest Goodbye();

  bool has_joined() const { return has_joined_; }
  bool is_idle() const { return running_.empty(); }
  // Whether an attempt that was told to stop has yet to clear up.
  bool is_stopping() const;

 private:
  struct Running {
    v1::Assignment assignment;
    std::unique_ptr<Attempt> attempt;
    bool is_stopped = false;
    // When the last request was made.
    bool had_ended = false;
  };

  Next TakeFailure(const absl::Status& status, absl::Time now) const;
  void Obey(const v1::SyncResponse& orders);

  Host& host_;
  const std::string run_id_;
  const absl::Duration max_idle_;
  const absl::Time start_;
  absl::Time last_busy_;
  bool has_joined_ = false;
  absl::Status last_status_;
  std::list<Running> running_;
};

}  // namespace wheelfarm
