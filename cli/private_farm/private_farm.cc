#include "cli/private_farm/private_farm.h"

#include <re2/re2.h>

#include "common/base/files.h"
#include "common/base/status.h"
#include "common/net/credentials.h"
#include "common/state/state_directory.h"

namespace wheelfarm {

absl::StatusOr<std::unique_ptr<PrivateFarm>> PrivateFarm::Open(const fs::path& home, const CancellationToken& stop) {
  const absl::Status created = MakeDirectories(home, 0700);
  absl::StatusOr<HostDirectory> directory = created.ok() ? HostDirectory::Claim(home) : created;
  const absl::Status usable = directory.ok() ? MakeDirectories(directory->path / "waiters") : directory.status();
  if (!usable.ok())
    return absl::InvalidArgumentError(std::string(usable.message()) + "; set WHEELFARM_HOME to a writable directory");

  std::unique_ptr<PrivateFarm> farm(new PrivateFarm(home, *std::move(directory), stop));
  ASSIGN_OR_RETURN(std::unique_ptr<SharedDaemon> coordinator,
                   farm->AcquireDaemon("coordinator", {"--grpc", "127.0.0.1:0", "--http", "127.0.0.1:0"}));
  std::string address;
  RE2::PartialMatch(coordinator->ready_line(), R"(grpc (\S+))", &address);
  ASSIGN_OR_RETURN(farm->endpoint_.address, HostPort::Parse(address));
  ASSIGN_OR_RETURN(farm->endpoint_.token, ReadTokenFile(coordinator->state() / kAdminTokenName));
  farm->coordinator_ = std::move(coordinator);
  RETURN_IF_ERROR(farm->CancelAbandonedJobs());  // A command that was killed could not cancel its own.
  return farm;
}

PrivateFarm::~PrivateFarm() {
  waiter_locks_.clear();
  if (coordinator_ != nullptr) CancelAbandonedJobs().IgnoreError();  // The next command tries again.
}

absl::StatusOr<v1::SubmitResponse> PrivateFarm::Submit(const SubmitFunction& submit) {
  ASSIGN_OR_RETURN(Fd jobs_lock, LockJobs());
  ASSIGN_OR_RETURN(v1::SubmitResponse response, submit());
  if (response.job().has_end_time()) return response;
  ASSIGN_OR_RETURN(waiter_locks_.emplace_back(), LockFile(WaitersFile(response.job().id()), LockKind::kShared));
  jobs_lock.Close();
  RETURN_IF_ERROR(EnsureWorker());
  return response;
}

absl::Status PrivateFarm::EnsureWorker() {
  const fs::path token_file = coordinator_->state() / kWorkerTokenName;
  ASSIGN_OR_RETURN(worker_, AcquireDaemon("worker", {"--coordinator", endpoint_.address.ToString(), "--token-file",
                                                     token_file, "--name", "this-machine"}));
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<SharedDaemon>> PrivateFarm::AcquireDaemon(const std::string& role,
                                                                         std::vector<std::string> arguments) const {
  if (const fs::path config = home_ / (role + ".toml"); PathExists(config))
    arguments.insert(arguments.end(), {"--config", config});
  return SharedDaemon::Acquire(directory_.path, role, arguments, stop_);
}

absl::Status PrivateFarm::CheckCanRun(const v1::Job& job) const {
  if (worker_ != nullptr && !worker_->IsRunning()) {
    return absl::InternalError("the private farm's worker has ended; " + (directory_.path / "worker.log").string() +
                               " may say why");
  }
  if (!job.blocked()) return absl::OkStatus();
  return absl::FailedPreconditionError(job.waiting_reason() + " (the worker's config is " +
                                       (home_ / "worker.toml").string() + ")");
}

// Without this lock, a job would look abandoned between its submission and the locking of its waiters file.
absl::StatusOr<Fd> PrivateFarm::LockJobs() const {
  return LockFile(directory_.path / "waiters" / "gate", LockKind::kExclusive);
}

fs::path PrivateFarm::WaitersFile(int64_t job_id) const { return directory_.path / "waiters" / std::to_string(job_id); }

absl::Status PrivateFarm::CancelAbandonedJobs() const {
  ASSIGN_OR_RETURN(const Fd jobs_lock, LockJobs());
  const CancellationToken never_cancelled;  // This has to work after Ctrl-C too.
  const std::unique_ptr<FarmClient> client = FarmClient::Connect(endpoint_, never_cancelled);
  v1::ListJobsRequest active;
  active.add_states(v1::Job::WAITING);
  active.add_states(v1::Job::RUNNING);
  ASSIGN_OR_RETURN(const v1::ListJobsResponse response, client->ListJobs(active));
  for (const v1::Job& job : response.jobs()) {
    if (!TryLockFile(WaitersFile(job.id()), LockKind::kExclusive).ok()) continue;
    const absl::Status cancelled = client->CancelJob(job.id(), /*for_everyone=*/true).status();
    if (!absl::IsFailedPrecondition(cancelled)) RETURN_IF_ERROR(cancelled);  // It may have ended meanwhile.
  }
  std::error_code error;
  for (const fs::path& path : ListOrEmpty(directory_.path / "waiters")) {
    if (TryLockFile(path, LockKind::kExclusive).ok()) fs::remove(path, error);
  }
  return absl::OkStatus();
}

}  // namespace wheelfarm
