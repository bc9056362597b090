#pragma once

#include <absl/status/statusor.h>

#include <list>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "common/base/clock.h"
#include "common/base/digest.h"
#include "common/base/mutex.h"
#include "common/reapi/protocol.h"
#include "wheelfarm/v1/helpers.pb.h"

namespace wheelfarm {

// The actions that running builds have asked for, and their leases to helpers. All of it is in memory, since a build
// can run any action itself. A build is named by its attempt's id, and a helper by its worker's id. It is thread-safe.
//
// A helper's free core goes to the build that has the fewest actions running, and within a build to the oldest action.
class ActionQueue {
 public:
  static constexpr std::size_t kMaxActionsOfBuild = 2500;
  // A helper loses its actions after being silent this long.
  static constexpr absl::Duration kHelperTimeout = absl::Seconds(15);

  // What a helper offers, and to which builds.
  struct Offer {
    std::string worker_name;
    int cores = 0;
    int64_t memory_mb = 0;
    std::set<std::string> attempt_ids;
  };

  struct Demand {
    int queued = 0;
    int running = 0;
    // When the build last had an action, and since when it has always had a queued one.
    absl::Time last_active = absl::InfinitePast();
    absl::Time backlog_since = absl::InfiniteFuture();
  };

  struct OperationState {
    bazel::Digest action_digest;
    ExecutionStage stage = bazel::ExecuteOperationMetadata::QUEUED;
    bazel::ExecuteResponse response;
  };

  struct LeasedAction {
    std::string attempt_id;
    bazel::Digest action_digest;
    bool do_not_cache = false;
  };

  explicit ActionQueue(Clock clock) : clock_(std::move(clock)) {}

  // Each of the build's actions first gets at least `memory_mb`. Removing a build cancels its actions.
  void AddBuild(const std::string& attempt_id, int64_t memory_mb);
  void RemoveBuild(const std::string& attempt_id);

  // Replaces the set of helpers. An action whose helper no longer helps its build goes back into the queue.
  void SetHelpers(const std::map<std::string, Offer>& offers);

  // Takes back the actions of silent helpers, and forgets old results. Call it at least once a second.
  void Tick();

  std::map<std::string, Demand> Demands() const;

  // These are a build's calls. An operation has the name that OperationName gives its action.

  // Queues the action, unless it is already queued or running. RESOURCE_EXHAUSTED: the build has too many actions.
  absl::Status Submit(const std::string& attempt_id, const bazel::Digest& digest, const bazel::Action& action);

  // Returns the operation's state once its stage differs from `known`, or after `timeout`. A result can be read for
  // half a minute. NOT_FOUND: there is no such operation, or it was cancelled.
  absl::StatusOr<OperationState> Await(const std::string& attempt_id, const std::string& name, ExecutionStage known,
                                       absl::Duration timeout);
  absl::Status Cancel(const std::string& attempt_id, const std::string& name);

  // These are a helper's calls, as in helpers.proto.

  v1::TakeActionsResponse Take(const std::string& worker_id, const v1::TakeActionsRequest& request,
                               absl::Duration timeout);
  std::optional<LeasedAction> FindLease(const std::string& worker_id, const std::string& lease_id) const;
  void Finish(const std::string& worker_id, const v1::FinishActionRequest& request);

 private:
  struct Operation {
    std::string attempt_id;
    bazel::Action action;
    OperationState state;
    int64_t min_memory_mb = 0;
    int lost_leases = 0;
    bool is_cancelled = false;
    // These two are set while the action runs.
    std::string worker_id;
    std::string lease_id;
    CondVar changed;
  };
  using OperationPtr = std::shared_ptr<Operation>;

  struct Build {
    int64_t memory_mb = 0;
    std::map<std::string, OperationPtr> by_name;
    std::list<OperationPtr> queued;
    // Each completed operation comes with the time at which to forget it.
    std::list<std::pair<absl::Time, OperationPtr>> completed;
    Demand demand;
  };

  struct ActionLease {
    OperationPtr operation;
    int64_t memory_mb = 0;
    bool is_delivered = false;
  };

  // How a helper has fared with one build.
  struct Standing {
    bool is_ready = false;
    int failures_in_a_row = 0;
    absl::Time paused_until = absl::InfinitePast();
  };

  struct Helper {
    std::string worker_id;
    int cores = 0;
    int64_t memory_mb = 0;
    int64_t used_memory_mb = 0;
    std::map<std::string, Standing> builds;
    std::map<std::string, ActionLease> leases;
    absl::Time last_heard = absl::InfinitePast();
    // Only the newest call of Take may deliver leases.
    int64_t last_call = 0;
    bool has_news = false;
    CondVar changed;
  };

  OperationPtr Find(const std::string& attempt_id, const std::string& name) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  // Leases one action to the helper, and returns false if it can take none.
  bool LeaseNext(Helper& helper) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Fill(Helper& helper) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void FillAll() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  // Ends a running operation's lease. The caller then requeues, completes or forgets the operation.
  void EndLease(Operation& operation) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void RevokeLeases(Helper& helper, absl::FunctionRef<bool(const std::string& id, const ActionLease&)> is_lost)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Requeue(const OperationPtr& operation) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Complete(const OperationPtr& operation, bazel::ExecuteResponse response) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void CancelLocked(const OperationPtr& operation) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  int64_t LargestHelperMemoryMb(const std::string& attempt_id) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const Clock clock_;
  // A helper may still report a lease of the coordinator's last run.
  const std::string lease_prefix_ = RandomHex(8);
  mutable Mutex mutex_;
  int64_t last_lease_ ABSL_GUARDED_BY(mutex_) = 0;
  std::map<std::string, Build> builds_ ABSL_GUARDED_BY(mutex_);
  std::map<std::string, std::shared_ptr<Helper>> helpers_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace wheelfarm
