#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "common/base/clock.h"
#include "coordinator/cache/grants.h"
#include "coordinator/db/audit_records.h"
#include "coordinator/scheduler/admission.h"
#include "coordinator/scheduler/autoscaler_state.h"
#include "coordinator/scheduler/group_commit.h"
#include "coordinator/scheduler/scheduler_view.h"
#include "coordinator/scheduler/transitions.h"
#include "wheelfarm/v1/workers.pb.h"

namespace wheelfarm {

// The one owner of the queue. It holds the waiting and running jobs and the workers in memory, and commits each change
// of a job to the database before anyone can see it. A call that fails has changed no job. Thread-safe.
//
// Changes of jobs take turns, and only they wait for the disk. Reads, and a Sync that only renews leases, go on
// meanwhile.
//
// A call about an attempt that no longer owns its job gets ABORTED.
class Scheduler {
 public:
  // Takes up the jobs that the database holds. Running ones get a fresh lease. It keeps `grants` to their attempts.
  // Where `clock` jumps and `steady` does not, leases and pauses are as long as if it had not.
  static absl::StatusOr<std::unique_ptr<Scheduler>> Start(Database& database, CacheGrants& grants, Clock clock,
                                                          const Policy& policy, Clock steady = nullptr);

  // Ends the attempts whose lease ran out and the jobs whose toolchain cannot come, and places whatever can be placed.
  // Call it about once a second.
  absl::Status Tick();
  void SetStoredLayers(std::map<std::string, v1::StoredLayer> layers);

  // For users, in dispatcher_users.cc.

  // An answer for each of its submissions, or none is made. The errors are those of Admissions::Consider.
  absl::StatusOr<std::vector<v1::SubmitResponse>> Submit(const SubmitCall& call);
  // The error that Submit would give for want of a toolchain, if no wheel answers the order.
  absl::Status CheckToolchainAvailable(const JobTemplate& job_template);
  // Of the wheel of a job that has succeeded. FAILED_PRECONDITION if no available worker can run it.
  absl::StatusOr<v1::SubmitResponse> StartGpuCheck(const v1::Job& built, const Caller& caller);
  // Cancels the farm's own waiting ones that no available worker can run.
  absl::Status CancelUnschedulableGpuChecks();
  // As CancelJob in farm.proto.
  absl::Status Cancel(int64_t id, const Caller& caller, bool for_everyone = false);
  // Takes `user` off those of the jobs that have not ended, and cancels those that nobody else wants.
  absl::Status Withdraw(const std::vector<int64_t>& ids, const std::string& user, const AuditEvent& audit_event);
  absl::StatusOr<v1::Job> GetJob(int64_t id);
  // Up to `max_count` of each: the running jobs by id, and then the waiting ones in the order of the queue.
  std::vector<v1::Job> HeadOfQueue(std::size_t max_count);
  // `listener` hears of each new job, change and step forward. It must be quick, and not call back.
  void OnJobChange(std::function<void(const v1::Job&)> listener);
  // Waits up to `timeout` for the job to differ from revision `seen`, and returns its revision. Pass 0 at first.
  int64_t AwaitChange(int64_t job_id, int64_t seen, absl::Duration timeout);

  // About workers, in dispatcher_workers.cc.

  // Takes a worker's word of itself, and renews its leases. ALREADY_EXISTS while another process has the worker's id.
  absl::Status Sync(const v1::SyncRequest& request, const Caller& caller);
  // Whether that Sync would end attempts or make room for jobs, rather than only renew leases.
  bool MayWaitForDisk(const v1::SyncRequest& request, const std::string& worker_id);
  // What that run of the worker should be running.
  v1::SyncResponse AssignmentsFor(const std::string& worker_id, const std::string& run_id);
  // `listener` hears the id of each worker whose orders have changed. It must be quick, and not call back.
  void OnAssignmentsChanged(std::function<void(const std::string&)> listener);
  // Its connection broke. It keeps its leases, but gets no new job until it is back.
  void Disconnect(const std::string& worker_id, const std::string& run_id);
  // Ends the attempts of the workers that used the token.
  absl::Status EvictWorkersOfToken(const std::string& token_name);
  // NOT_FOUND if no worker has the name.
  absl::Status Drain(const v1::DrainWorkerRequest& request, const Caller& caller);
  std::vector<v1::Worker> Workers();
  bool HasWorkers();
  // Of each, only the id and the GPUs.
  std::vector<v1::Worker> AvailableWorkersWithGpus();

  void SetAutoscalerState(AutoscalerState autoscaler);
  // At one moment: up to `max_count` jobs that a worker of the reinforcement could start on, and the workers whose
  // names start with `prefix`.
  struct UnmetDemand {
    std::map<int64_t, std::string> reason_by_job;
    std::vector<v1::Worker> workers;
  };
  UnmetDemand FindUnmetDemand(std::size_t max_count, const std::string& prefix);

  // About attempts, in dispatcher_attempts.cc.

  // PERMISSION_DENIED if it is running on another worker. Whose it is never changes, so the rest need not ask again.
  absl::Status CheckOwner(const std::string& attempt_id, const std::string& worker_id);
  absl::Status CheckRunning(const std::string& attempt_id);
  absl::Status CheckHasAttempt(const std::string& worker_id);
  absl::StatusOr<v1::Job> JobOfAttempt(const std::string& attempt_id);
  // Also tells watchers that the log has grown. Returns how many jobs are running.
  std::size_t RecordProgress(const std::string& attempt_id, const v1::Progress& progress);
  absl::Status KeepWheel(const std::string& attempt_id, const v1::KeptWheel& wheel);
  absl::Status EndAttempt(const std::string& attempt_id, AttemptEnd end);
  // Records the fingerprint, lets the token use the farm's own cache, and returns the attempt's namespaces.
  absl::StatusOr<std::vector<std::string>> OpenCache(const std::string& attempt_id, const std::string& fingerprint,
                                                     const std::string& token_sha256);

 private:
  struct PendingSubmit {
    const SubmitCall& call;
    std::vector<Precedent> precedents;
    absl::StatusOr<std::vector<v1::SubmitResponse>> answers = absl::InternalError("it was never answered");
  };

  Scheduler(Database& database, CacheGrants& grants, Clock clock, Clock steady, const Policy& policy, Holds holds,
            DurationEstimator durations);

  // Held by a call that changes jobs or holds.
  struct ChangeLock {
    explicit ChangeLock(Scheduler& scheduler) : change(scheduler.change_mutex_), state(scheduler.mutex_) {}
    std::lock_guard<std::timed_mutex> change;
    std::lock_guard<std::mutex> state;
  };

  // Lets go of `mutex_` for `work`. Under a ChangeLock the jobs stay meanwhile, but the workers may change.
  template <typename Work>
  auto AwaitDisk(Work work) {
    mutex_.unlock();
    auto result = work();
    mutex_.lock();
    return result;
  }

  // All of these need `mutex_`, and those that commit need a ChangeLock.
  absl::Time Now();
  bool KnowsAllWorkers(absl::Time now) const { return now >= reconnect_grace_end_ && !autoscaler_; }
  SchedulerView ViewAt(absl::Time now) { return {policy_, jobs_, registry_.index(), fits_, durations_, now}; }
  // All or nothing. A record without an id is a new job, and gets one. A deed without a subject gets its record's job.
  // `also`, if it is set, joins the transaction. Like the result, it is given the records' ids.
  absl::StatusOr<std::vector<int64_t>> Commit(std::vector<JobRecord> records,
                                              const std::vector<AuditEvent>& audit_events, absl::Time now,
                                              const StoreWithJobs& also = {});
  absl::Status Commit(std::vector<JobRecord> records, absl::Time now);
  void Apply(JobRecord record, absl::Time now);
  void OnAttemptEnded(const ActiveJob& before, const v1::Job& after, absl::Time now);
  absl::Status Place(absl::Time now);
  void FailUnschedulable(std::vector<JobRecord>& ended, absl::Time now);
  // The caller's own change is committed and must be acknowledged. The next Tick tries again, and reports an error.
  void PlaceIfPossible(absl::Time now) { Place(now).IgnoreError(); }
  bool HasLostItsWorker(const ActiveJob& active, absl::Time now);
  void ForecastIfShort(absl::Time now);
  v1::Job Describe(const ActiveJob& active, absl::Time now);
  std::vector<PendingSubmit*> CommitSubmissions(const std::vector<PendingSubmit*>& pending);
  absl::Status SetHold(const std::string& name, const v1::Hold& hold, const Caller& caller, absl::Time now);
  absl::Status UpdateQuarantine(const v1::Job& succeeded, absl::Time now);
  void UpdateOffers();
  bool EndsAttempts(const v1::SyncRequest& request, const std::string& worker_id);
  absl::Status CheckMayJoin(const std::string& worker_id, const std::string& run_id);

  Database& database_;
  CacheGrants& grants_;
  const Clock clock_;
  const Clock steady_;
  const Policy policy_;
  GroupCommit<PendingSubmit> submit_calls_;

  std::timed_mutex change_mutex_;  // Taken before `mutex_`.
  std::mutex mutex_;               // Guards all below.
  // How far `clock_` was ahead of `steady_` at its last jump.
  absl::Duration skew_;
  ActiveJobs jobs_{policy_};
  WorkerRegistry registry_;
  LayerInventory inventory_;
  FeasibilityCache fits_{inventory_};
  DurationEstimator durations_;
  std::function<void(const std::string&)> on_assignments_changed_;
  std::function<void(const v1::Job&)> on_job_change_;
  std::optional<AutoscalerState> autoscaler_;
  // After a restart, workers may be yet to connect again until then.
  absl::Time reconnect_grace_end_ = absl::InfinitePast();
  // Why the last placement could not be committed.
  absl::Status placing_;
  // The queue or the workers have changed since then.
  bool is_forecast_stale_ = true;
  absl::Time forecast_time_ = absl::InfinitePast();
};

}  // namespace wheelfarm
