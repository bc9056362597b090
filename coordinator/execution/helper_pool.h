#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "coordinator/cache/bazel_cache.h"
#include "coordinator/cache/grants.h"
#include "coordinator/execution/action_queue.h"
#include "coordinator/scheduler/listener.h"
#include "wheelfarm/v1/workers.pb.h"

namespace wheelfarm {

// The id and the name under which a lab's own cluster helps. A worker's id is all hex digits.
inline constexpr const char* kClusterId = "cluster";

// Decides which idle workers help which running builds. The scheduler knows nothing of helpers, so it gives a waiting
// job to a helper as to any idle worker, and that worker then stops helping. It is thread-safe.
//
// A build gets helpers only once it asks for actions, and only as many as it can keep busy. A helper serves up to four
// builds at once, among which ActionQueue shares its cores.
class HelperPool : public SchedulerListener {
 public:
  // A helper leaves a build that has had no action for this long.
  static constexpr absl::Duration kIdleBuildTimeout = absl::Seconds(60);

  HelperPool(ActionQueue& actions, CacheGrants& grants, Clock clock)
      : actions_(actions), grants_(grants), clock_(std::move(clock)) {}

  void OnCacheOpened(const v1::Job& job, const Lease& lease) override;
  void OnLeaseEnded(const Lease& lease) override;

  // The listener hears of each worker whose help assignments have changed. It may be null.
  void SetListener(SchedulerListener* listener);

  // Call it several times a second. `list_workers` returns QueueReader::AvailableHelpers, and is called only if needed.
  void Tick(absl::FunctionRef<std::vector<v1::Worker>()> list_workers);

  // Returns how many of the attempt's compiles the other workers could run at once, if they were idle.
  int CountSlots(const std::string& attempt_id, const std::vector<v1::Worker>& workers) const;

  // Returns how many actions are queued in builds that have had a backlog for `min_backlog`. It leaves out each build
  // that some worker whose name starts with `prefix` was unable to help, since another such worker would be too.
  int CountWaitingActions(absl::Duration min_backlog, const std::string& prefix) const;

  std::vector<v1::HelpAssignment> AssignmentsFor(const std::string& worker_id) const;
  bool IsHelping(const std::string& worker_id, const std::string& attempt_id) const;

  // Records that the worker cannot help the attempt, which it is not asked to do again.
  void Decline(const std::string& worker_id, const std::string& attempt_id, const std::string& reason);

  // Ends the action, and stores its result in its build's own namespace if it succeeded.
  void FinishAction(const std::string& worker_id, v1::FinishActionRequest request, BazelCache& cache);

 private:
  struct Build {
    // This has no token.
    v1::HelpAssignment assignment;
    std::string lead_id;
    std::string lead_token_sha256;
    // These map a worker's id to its cache token, and to its name.
    std::map<std::string, std::string> helpers;
    std::map<std::string, std::string> unable;
  };

  static int SlotsOf(const Build& build, const v1::Worker& worker);

  // Removes the helpers that are no longer idle or no longer needed.
  void Release(const std::vector<v1::Worker>& idle, const std::map<std::string, ActionQueue::Demand>& demands)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Recruit(const std::vector<v1::Worker>& idle, const std::map<std::string, ActionQueue::Demand>& demands)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Attach(Build& build, const v1::Worker& worker) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Detach(Build& build, const std::string& worker_id) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  ActionQueue& actions_;
  CacheGrants& grants_;
  const Clock clock_;

  // This is taken after the scheduler's lock, and before the queue's.
  mutable Mutex mutex_;
  SchedulerListener* listener_ ABSL_GUARDED_BY(mutex_) = nullptr;
  std::map<std::string, Build> builds_ ABSL_GUARDED_BY(mutex_);
  // This has an entry for each worker that helps some build.
  std::map<std::string, ActionQueue::Offer> offers_ ABSL_GUARDED_BY(mutex_);
  bool have_offers_changed_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace wheelfarm
