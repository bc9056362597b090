#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include <memory>
#include <string>

#include "cli/farm_client.h"
#include "cli/shared_daemon.h"

namespace wheelfarm {

// A farm on this machine, for as long as commands use it. Its wheels and cache stay in `home`.
//
// A job here lives only while a command waits for it. Otherwise a build that was given up would resume, for hours,
// ahead of the next one.
class PrivateFarm {
 public:
  // Starts the coordinator only.
  static absl::StatusOr<std::unique_ptr<PrivateFarm>> Open(const fs::path& home, const CancellationToken& stop);
  // Cancels the job if this was the last command waiting for it.
  ~PrivateFarm();

  const HostPort& address() const { return address_; }
  const std::string& token() const { return token_; }

  // Calls `submit`, marks its job as awaited, and starts the worker if there is anything to do.
  absl::StatusOr<v1::SubmitResponse> SubmitAndStaff(absl::FunctionRef<absl::StatusOr<v1::SubmitResponse>()> submit);

  absl::Status UseWorker();

  // No other worker will ever join, so a job that this one cannot build is refused, with FAILED_PRECONDITION.
  absl::Status CheckCanRun(const v1::Job& job) const;

 private:
  PrivateFarm(fs::path home, const CancellationToken& stop) : home_(std::move(home)), stop_(stop) {}

  absl::StatusOr<Fd> LockJobs() const;
  fs::path WaitersFile(int64_t job_id) const;
  absl::Status CancelAbandonedJobs() const;

  const fs::path home_;
  const CancellationToken& stop_;
  HostPort address_;
  std::string token_;
  // In this order, so that the worker leaves first.
  std::unique_ptr<SharedDaemon> coordinator_;
  std::unique_ptr<SharedDaemon> worker_;
  Fd waiting_;
};

}  // namespace wheelfarm
