#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "common/base/clock.h"
#include "common/spec/order.h"
#include "coordinator/cache/grants.h"
#include "coordinator/scheduler/outfit.h"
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
  struct Times {
    absl::Duration lease = absl::Minutes(2);
    // How long a job waits for a toolchain that no worker can get. Those that can may be yet to connect.
    absl::Duration toolchain_wait = absl::Minutes(10);
  };

  // A wheel that an earlier job made and did not prove.
  struct Leftover {
    v1::KeptWheel wheel;
    int build_number = 0;
  };

  // Takes up the jobs that the database holds. Running ones get a fresh lease. It keeps `grants` to their attempts.
  static absl::StatusOr<std::unique_ptr<Dispatcher>> Start(Database& database, CacheGrants& grants, Clock clock,
                                                           Times times);

  // FAILED_PRECONDITION if workers are connected and the toolchain cannot come.
  absl::StatusOr<v1::SubmitResponse> Submit(const Order& order, bool force,
                                            const std::optional<Leftover>& leftover = {});
  // Of the wheel of a job that has succeeded. FAILED_PRECONDITION if no worker that is online can run it.
  absl::StatusOr<v1::SubmitResponse> StartGpuCheck(const v1::Job& built);
  // Cancels the waiting ones that no worker that is online can run.
  absl::Status DropHopelessGpuChecks();
  absl::StatusOr<v1::Job> GetJob(int64_t id);
  absl::Status Cancel(int64_t id);
  std::vector<v1::Worker> Workers();
  // Of each, only the id and the machine.
  std::vector<v1::Worker> OnlineWorkersWithGpus();

  // Waits up to `timeout` for the job to differ from revision `seen`, and returns its revision. Pass 0 at first.
  int64_t AwaitChange(int64_t job_id, int64_t seen, absl::Duration timeout);

  // Takes a worker's word of itself, and renews its leases. ALREADY_EXISTS while another process has the worker's id.
  absl::Status Sync(const v1::SyncRequest& request);
  // What the worker should be running. Waits up to `timeout` for that to differ from what it is running.
  struct Orders {
    v1::SyncResponse response;
    bool is_news = false;
  };
  Orders AwaitOrders(const v1::SyncRequest& request, absl::Duration timeout);
  // Its connection broke. It keeps its leases, but gets no new job until it is back.
  void Disconnect(const v1::SyncRequest& request);
  // How long a Sync may be held back without putting the lease at risk.
  absl::Duration sync_interval() const { return std::min(times_.lease / 4, absl::Seconds(10)); }

  absl::StatusOr<v1::Job> JobOfAttempt(const std::string& attempt_id);
  // Also tells watchers that the log has grown.
  void NoteProgress(const std::string& attempt_id, const v1::Progress& progress);
  absl::Status KeepWheel(const std::string& attempt_id, const v1::KeptWheel& wheel);
  absl::Status EndAttempt(const std::string& attempt_id, AttemptEnd end);

  // Records the fingerprint, and returns the attempt's namespaces with the authorization for the farm's own cache.
  absl::StatusOr<v1::OpenCacheResponse> OpenCache(const std::string& attempt_id, const std::string& fingerprint);

  void SetStoredLayers(std::map<std::string, v1::StoredLayer> layers);

  // Ends the attempts whose lease ran out and the jobs whose toolchain cannot come, and places whatever can be placed.
  // Call it about once a second.
  absl::Status Tick();

 private:
  struct ActiveJob : JobRecord {
    absl::Time lease_end;
    int64_t revision = 0;
    // When a worker was last known that could get its toolchain.
    absl::Time last_hope;

    const v1::Attempt& attempt() const { return *job.attempts().rbegin(); }
  };

  struct KnownWorker {
    v1::Worker worker;
    std::string run_id;
    bool has_left = false;
  };

  Dispatcher(Database& database, CacheGrants& grants, Clock clock, Times times)
      : database_(database), grants_(grants), clock_(std::move(clock)), times_(times) {}

  // All of these need `mutex_`.
  absl::StatusOr<v1::SubmitResponse> Create(v1::Job job, absl::Time now);
  bool SomeWorkerFits(const v1::Job& job) const;
  absl::Status Commit(JobRecord record, absl::Time now);
  void Remember(JobRecord record, absl::Time now);
  void Forget(int64_t job_id);
  absl::Status Place(absl::Time now);
  void PlaceOrWarn(absl::Time now);
  ActiveJob* Find(const std::map<std::string, int64_t>& index, const std::string& key);
  std::vector<int64_t> JobsOn(const std::string& worker_id) const;
  std::vector<const v1::Worker*> WorkerList(bool with_those_that_left = false) const;
  v1::Job Describe(const v1::Job& job) const;

  Database& database_;
  CacheGrants& grants_;
  const Clock clock_;
  const Times times_;

  std::mutex mutex_;  // Guards all below.
  std::condition_variable job_changed_;
  std::condition_variable lease_changed_;
  std::map<int64_t, ActiveJob> jobs_;
  std::map<std::string, int64_t> job_by_spec_;
  std::map<std::string, int64_t> job_by_attempt_;
  std::set<std::pair<std::string, int64_t>> workers_and_jobs_;
  Stock stock_;
  std::map<std::string, KnownWorker> workers_;
  int64_t last_revision_ = 0;
};

}  // namespace wheelfarm
