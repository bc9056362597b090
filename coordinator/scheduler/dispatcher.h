#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "common/base/clock.h"
#include "common/spec/order.h"
#include "coordinator/scheduler/transitions.h"
#include "coordinator/store/job_records.h"
#include "wheelfarm/v1/farm.pb.h"
#include "wheelfarm/v1/workers.pb.h"

namespace wheelfarm {

// The one owner of the queue. It holds the waiting and running jobs and the workers in memory, and commits each change
// of a job to the database before anyone can see it. A call that fails has changed no job. Thread-safe.
//
// A call about an attempt that no longer owns its job gets ABORTED.
class Dispatcher {
 public:
  // Takes up the jobs that the database holds. Running ones get a fresh lease.
  static absl::StatusOr<std::unique_ptr<Dispatcher>> Start(Database& database, Clock clock, absl::Duration lease);

  absl::StatusOr<v1::SubmitResponse> Submit(const Order& order, bool force);
  absl::StatusOr<v1::Job> GetJob(int64_t id);
  absl::Status Cancel(int64_t id);
  std::vector<v1::Worker> Workers();

  // Waits up to `timeout` for the job to differ from revision `seen`, and returns its revision. Pass 0 at first.
  int64_t AwaitChange(int64_t job_id, int64_t seen, absl::Duration timeout);

  // Takes a worker's word of itself, and renews its lease. ALREADY_EXISTS while another process has the worker's id.
  absl::Status Sync(const v1::SyncRequest& request);
  // What the worker should be running. Waits up to `timeout` for that to differ from what it is running.
  std::optional<v1::Assignment> AwaitAssignment(const v1::SyncRequest& request, absl::Duration timeout);
  // Its connection broke. It keeps its lease, but gets no new job until it is back.
  void Disconnect(const v1::SyncRequest& request);
  // How long a Sync may be held back without putting the lease at risk.
  absl::Duration sync_interval() const { return std::min(lease_ / 4, absl::Seconds(10)); }

  absl::StatusOr<v1::Job> JobOfAttempt(const std::string& attempt_id);
  // Also tells watchers that the log has grown.
  void NoteProgress(const std::string& attempt_id, const v1::Progress& progress);
  absl::Status EndAttempt(const std::string& attempt_id, AttemptEnd end);

  // The namespace of the running attempt that has this token.
  std::optional<std::string> CacheNamespace(const std::string& cache_token);

  // Ends the attempts whose lease ran out, and places whatever can be placed. Call it about once a second.
  absl::Status Tick();

 private:
  struct ActiveJob : JobRecord {
    absl::Time lease_end;
    int64_t revision = 0;

    const v1::Attempt& attempt() const { return *job.attempts().rbegin(); }
  };

  struct KnownWorker {
    v1::Worker worker;
    std::string run_id;
    bool has_left = false;
  };

  Dispatcher(Database& database, Clock clock, absl::Duration lease)
      : database_(database), clock_(std::move(clock)), lease_(lease) {}

  // All of these need `mutex_`.
  absl::Status Commit(JobRecord record, absl::Time now);
  void Remember(JobRecord record, absl::Time now);
  void Forget(int64_t job_id);
  absl::Status Place(absl::Time now);
  void PlaceOrWarn(absl::Time now);
  ActiveJob* Find(const std::map<std::string, int64_t>& index, const std::string& key);
  std::vector<const v1::Worker*> WorkerList() const;
  v1::Job Describe(const v1::Job& job) const;

  Database& database_;
  const Clock clock_;
  const absl::Duration lease_;

  std::mutex mutex_;  // Guards all below.
  std::condition_variable job_changed_;
  std::condition_variable lease_changed_;
  std::map<int64_t, ActiveJob> jobs_;
  std::map<std::string, int64_t> job_by_spec_;
  std::map<std::string, int64_t> job_by_attempt_;
  std::map<std::string, int64_t> job_by_worker_;
  std::map<std::string, int64_t> job_by_cache_token_;
  std::map<std::string, KnownWorker> workers_;
  int64_t last_revision_ = 0;
};

}  // namespace wheelfarm
