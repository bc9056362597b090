#pragma once

#include <absl/status/statusor.h>

#include <map>
#include <string>
#include <vector>

#include "common/resolver/job_template.h"
#include "coordinator/db/database.h"
#include "wheelfarm/v1/workers.pb.h"

namespace wheelfarm {

struct QueueState;

// The error of any call about an attempt that no longer owns its job.
inline absl::Status AttemptSuperseded() { return absl::AbortedError("the attempt no longer owns its job"); }

// What an autoscaler decides from, read at one moment.
struct UnmetDemand {
  // The jobs that a new worker could start, each with why it waits.
  std::map<int64_t, std::string> reason_by_job;
  std::vector<v1::Worker> workers;
};

// Answers questions about the scheduler's jobs and workers, and changes none of them. No call waits for a commit.
// It is thread-safe.
class QueueReader {
 public:
  QueueReader(QueueState& state, Database& database) : state_(state), database_(database) {}

  // Returns an active job from memory and an ended one from the database, or NOT_FOUND.
  absl::StatusOr<v1::Job> GetJob(int64_t id) const;
  // Returns up to `max_count` running jobs by id, and then as many waiting jobs in the order of the queue.
  std::vector<v1::Job> HeadOfQueue(std::size_t max_count) const;
  // Returns the error that submitting would give for lack of a toolchain, if no stored wheel answered the request.
  absl::Status CheckToolchainAvailable(const JobTemplate& job_template) const;

  std::vector<v1::Worker> Workers() const;
  // Returns whether any known worker, online or not, has not left the farm.
  bool HasWorkers() const;
  // Returns the CPU features of each class of those workers. Workers of one class can run the same jobs.
  std::map<uint64_t, std::vector<std::string>> CpuFeaturesByWorkerClass() const;
  // Only the id and the GPUs of each worker are set.
  std::vector<v1::Worker> AvailableWorkersWithGpus() const;
  // Returns the available workers that help other builds when they are idle, without their stored and offered layers.
  std::vector<v1::Worker> AvailableHelpers() const;

  // Returns up to `max_count` jobs, and the workers whose names start with `prefix`.
  UnmetDemand FindUnmetDemand(std::size_t max_count, const std::string& prefix) const;

  // Returns whether this Sync may end attempts or place jobs, rather than only renew leases.
  bool MayWaitForDisk(const v1::SyncRequest& request, const std::string& worker_id) const;
  // Returns the attempts that this run of the worker's process should be running.
  v1::SyncResponse AssignmentsFor(const std::string& worker_id, const std::string& run_id) const;

  // Returns PERMISSION_DENIED if the attempt is running on another worker. An attempt never changes its worker, so
  // one check serves a whole call.
  absl::Status CheckOwner(const std::string& attempt_id, const std::string& worker_id) const;
  // These return AttemptSuperseded unless the attempt, or some attempt of the worker, is running.
  absl::Status CheckRunning(const std::string& attempt_id) const;
  absl::Status CheckHasAttempt(const std::string& worker_id) const;
  absl::StatusOr<v1::Job> JobOfAttempt(const std::string& attempt_id) const;

 private:
  QueueState& state_;
  Database& database_;
};

}  // namespace wheelfarm
