#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "coordinator/db/audit_records.h"
#include "coordinator/scheduler/admission.h"
#include "coordinator/scheduler/group_commit.h"
#include "coordinator/scheduler/listener.h"
#include "coordinator/scheduler/policy/transitions.h"
#include "coordinator/scheduler/quarantine.h"
#include "coordinator/scheduler/queue_reader.h"
#include "coordinator/scheduler/queue_state.h"

namespace wheelfarm {

// Makes every change of a job or a worker. The functions in policy/ decide; this class commits each change of a job to
// the database before anyone can see it. A call that fails has changed no job. It is thread-safe.
//
// Changes of jobs run one at a time, and only they wait for the disk. Reads, and a Sync that only renews leases, go on
// meanwhile. A call about an attempt that no longer owns its job gets ABORTED.
class Scheduler {
 public:
  // Resumes the active jobs in the database; running ones get a fresh lease. The listeners must outlive the scheduler.
  // With a `steady_clock`, setting `clock` makes no lease or pause longer or shorter.
  static absl::StatusOr<std::unique_ptr<Scheduler>> Start(Database& database, std::vector<SchedulerListener*> listeners,
                                                          Clock clock, const Policy& policy,
                                                          Clock steady_clock = nullptr);

  const QueueReader& reader() const { return reader_; }

  // After RemoveListener returns, none of the listener's methods is running.
  void AddListener(SchedulerListener& listener);
  void RemoveListener(SchedulerListener& listener);

  // Ends the attempts whose lease ran out and the jobs whose toolchain cannot be had, and places what can be placed.
  // Call it about once a second.
  absl::Status Tick();
  void SetStoredLayers(std::map<std::string, v1::StoredLayer> layers);
  void SetAutoscalerState(AutoscalerState autoscaler);

  // Users' calls, in scheduler_users.cc.

  // Returns a response for each submission, or admits none. The errors are those of AdmissionController::Admit.
  absl::StatusOr<std::vector<v1::SubmitResponse>> Submit(const SubmitCall& call);
  // Starts or joins the GPU check of a succeeded job's wheel. FAILED_PRECONDITION: no available worker can run it.
  absl::StatusOr<v1::SubmitResponse> StartGpuCheck(const v1::Job& built, const Caller& caller);
  // Cancels the waiting GPU checks that no user asked for and no available worker can run.
  absl::Status CancelUnschedulableGpuChecks();
  // Implements CancelJob of farm.proto.
  absl::Status Cancel(int64_t id, const Caller& caller, bool for_everyone = false);
  // Withdraws `user` from those of the jobs that are active, and cancels the ones that nobody else asked for.
  absl::Status Withdraw(const std::vector<int64_t>& ids, const std::string& user, const AuditEvent& audit_event);

  // Calls about workers and their attempts, in scheduler_workers.cc.

  // Records a worker's report of itself, and renews its leases. ALREADY_EXISTS: another process has the worker's id.
  absl::Status Sync(const v1::SyncRequest& request, const Caller& caller);
  // Records that a worker's connection broke. It retains its leases, but gets no new job until it is back.
  void Disconnect(const std::string& worker_id, const std::string& run_id);
  // Ends the attempts of the workers that used the token.
  absl::Status EvictWorkersOfToken(const std::string& token_name);
  // Implements DrainWorker of farm.proto. NOT_FOUND: no worker has the name.
  absl::Status Drain(const v1::DrainWorkerRequest& request, const Caller& caller);
  // Records the progress in memory only, and returns how many jobs are running on the farm.
  std::size_t RecordProgress(const std::string& attempt_id, const v1::Progress& progress);
  // Records the attempt's toolchain fingerprint and cache token, and returns its cache namespaces.
  absl::StatusOr<std::vector<std::string>> OpenCache(const std::string& attempt_id, const std::string& fingerprint,
                                                     const std::string& token_sha256);
  // Attaches an uploaded wheel to the attempt's job, so that a later attempt need only verify it.
  absl::Status KeepWheel(const std::string& attempt_id, const v1::KeptWheel& wheel);
  // Repeating an accepted call succeeds and changes nothing.
  absl::Status EndAttempt(const std::string& attempt_id, AttemptEnd end);

 private:
  struct PendingSubmit {
    const SubmitCall& call;
    std::vector<StoreLookup> lookups;
    absl::StatusOr<std::vector<v1::SubmitResponse>> responses = absl::InternalError("it was never answered");
  };

  // A Sync needs to give up on this lock after a time, which Mutex cannot do.
  class ABSL_LOCKABLE ChangeMutex {
   public:
    void Lock() ABSL_EXCLUSIVE_LOCK_FUNCTION() { mutex_.lock(); }
    void Unlock() ABSL_UNLOCK_FUNCTION() { mutex_.unlock(); }
    bool TryLockFor(absl::Duration timeout) ABSL_EXCLUSIVE_TRYLOCK_FUNCTION(true) {
      return mutex_.try_lock_for(absl::ToChronoNanoseconds(timeout));
    }

   private:
    std::timed_mutex mutex_;
  };

  // Takes both locks, as a call that changes jobs or holds must.
  class ABSL_SCOPED_LOCKABLE ChangeLock {
   public:
    explicit ChangeLock(Scheduler* scheduler)
        ABSL_EXCLUSIVE_LOCK_FUNCTION(scheduler->change_mutex_, scheduler->state_.mutex) ABSL_NO_THREAD_SAFETY_ANALYSIS
        : scheduler_(*scheduler) {
      scheduler_.change_mutex_.Lock();
      scheduler_.state_.mutex.Lock();
    }
    ChangeLock(const ChangeLock&) = delete;
    ChangeLock& operator=(const ChangeLock&) = delete;
    ~ChangeLock() ABSL_UNLOCK_FUNCTION() ABSL_NO_THREAD_SAFETY_ANALYSIS {
      scheduler_.state_.mutex.Unlock();
      scheduler_.change_mutex_.Unlock();
    }

   private:
    Scheduler& scheduler_;
  };

  Scheduler(Database& database, std::vector<SchedulerListener*> listeners, Clock clock, Clock steady_clock,
            const Policy& policy, Holds holds, DurationEstimator durations);

  // Releases the state's lock while `work` waits for the disk. No job changes meanwhile, but the workers may.
  template <typename Work>
  auto WithoutStateLock(Work work) ABSL_EXCLUSIVE_LOCKS_REQUIRED(change_mutex_, state_.mutex) {
    state_.mutex.Unlock();
    auto result = work();
    state_.mutex.Lock();
    return result;
  }

  template <typename Method, typename... Arguments>
  void Notify(Method method, const Arguments&... arguments) ABSL_EXCLUSIVE_LOCKS_REQUIRED(state_.mutex) {
    for (SchedulerListener* listener : listeners_) (listener->*method)(arguments...);
  }

  // Commits all of the records or none, and returns their job ids. A record without an id is a new job. An audit event
  // without a subject gets the job of the record with the same index. `also` joins the transaction, if it is set.
  absl::StatusOr<std::vector<int64_t>> Commit(std::vector<JobRecord> records,
                                              const std::vector<AuditEvent>& audit_events, absl::Time now,
                                              const StoreWithJobs& also = {})
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(change_mutex_, state_.mutex);
  absl::Status Commit(std::vector<JobRecord> records, absl::Time now)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(change_mutex_, state_.mutex);
  // Brings the state in memory up to date with a committed record.
  void Apply(JobRecord record, absl::Time now) ABSL_EXCLUSIVE_LOCKS_REQUIRED(change_mutex_, state_.mutex);
  absl::Status Place(absl::Time now) ABSL_EXCLUSIVE_LOCKS_REQUIRED(change_mutex_, state_.mutex);
  // The caller's own change is committed and must be acknowledged. The next Tick tries again, and reports an error.
  void PlaceIfPossible(absl::Time now) ABSL_EXCLUSIVE_LOCKS_REQUIRED(change_mutex_, state_.mutex) {
    Place(now).IgnoreError();
  }
  void FailUnschedulable(std::vector<JobRecord>& ended, absl::Time now) ABSL_EXCLUSIVE_LOCKS_REQUIRED(state_.mutex);
  bool HasLostItsWorker(const ActiveJob& active, absl::Time now) ABSL_EXCLUSIVE_LOCKS_REQUIRED(state_.mutex);
  // Returns the calls that are left for the next commit.
  std::vector<PendingSubmit*> CommitSubmissions(const std::vector<PendingSubmit*>& pending)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(change_mutex_, state_.mutex);

  absl::Status SyncAndEndAttempts(const v1::SyncRequest& request, const Caller& caller);
  // Returns false for a call that is to be ignored.
  absl::StatusOr<bool> AdmitSync(const std::string& worker_id, const std::string& run_id)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(state_.mutex);
  // Returns whether the worker may now take a job that it could not take before.
  bool RecordHeartbeat(const v1::SyncRequest& request, const Caller& caller, absl::Time now)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(state_.mutex);
  void UpdateOfferedLayers() ABSL_EXCLUSIVE_LOCKS_REQUIRED(state_.mutex);
  absl::Status SetHold(const std::string& name, const v1::Hold& hold, const Caller& caller, absl::Time now)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(change_mutex_, state_.mutex);
  absl::Status UpdateQuarantine(const v1::Job& succeeded, absl::Time now)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(change_mutex_, state_.mutex);

  Database& database_;
  const Quarantine quarantine_{database_};
  GroupCommit<PendingSubmit> submit_calls_;
  // This is taken before the state's lock.
  ChangeMutex change_mutex_;
  QueueState state_;
  const QueueReader reader_{state_, database_};
  std::vector<SchedulerListener*> listeners_ ABSL_GUARDED_BY(state_.mutex);
};

}  // namespace wheelfarm
