#pragma once

#include <absl/status/statusor.h>

#include <functional>
#include <memory>
#include <vector>

#include "cli/client/farm_client.h"
#include "cli/private_farm/host_directory.h"
#include "cli/private_farm/shared_daemon.h"

namespace wheelfarm {

// Makes one call that submits a job, such as Submit, Import or RetryJob.
using SubmitFunction = std::function<absl::StatusOr<v1::SubmitResponse>()>;

// A coordinator and a worker on this machine, which run for as long as any command uses them. The farm's wheels and
// cache persist in `home`.
//
// A job on this farm lives only while some command waits for it. Otherwise an abandoned build would resume, and run for
// hours, ahead of the next one. A command shows that it is waiting by holding a shared lock on home/waiters/JOB_ID.
class PrivateFarm {
 public:
  // Starts the coordinator unless it is running. The worker starts only when a job needs it.
  static absl::StatusOr<std::unique_ptr<PrivateFarm>> Open(const fs::path& home, const CancellationToken& stop);
  // Cancels this command's unfinished jobs, unless another command is waiting for them too.
  ~PrivateFarm();

  // The coordinator's address, with an administrator's token.
  const Endpoint& endpoint() const { return endpoint_; }

  // Calls `submit`. If the job has work to do, registers this command as its waiter and starts the worker.
  absl::StatusOr<v1::SubmitResponse> Submit(const SubmitFunction& submit);

  // Starts the worker unless it is running, and waits until it is ready.
  absl::Status EnsureWorker();

  // Returns FAILED_PRECONDITION if the worker cannot run `job`, since no other worker will ever join, and INTERNAL if
  // the worker has exited.
  absl::Status CheckCanRun(const v1::Job& job) const;

 private:
  PrivateFarm(fs::path home, HostDirectory directory, const CancellationToken& stop)
      : home_(std::move(home)), directory_(std::move(directory)), stop_(stop) {}

  absl::StatusOr<std::unique_ptr<SharedDaemon>> AcquireDaemon(const std::string& role,
                                                              std::vector<std::string> arguments) const;

  absl::StatusOr<Fd> LockJobs() const;
  fs::path WaitersFile(int64_t job_id) const;
  absl::Status CancelAbandonedJobs() const;

  // The daemons' optional configs are ROLE.toml in `home_`, for every machine.
  const fs::path home_;
  const HostDirectory directory_;
  const CancellationToken& stop_;
  Endpoint endpoint_;
  // The worker is declared after the coordinator so that it stops first.
  std::unique_ptr<SharedDaemon> coordinator_;
  std::unique_ptr<SharedDaemon> worker_;
  std::vector<Fd> waiter_locks_;
};

}  // namespace wheelfarm
