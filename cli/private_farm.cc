#include "cli/private_farm.h"

#include <re2/re2.h>

#include "common/base/file_lock.h"
#include "common/base/status.h"
#include "common/net/token_file.h"

namespace wheelfarm {

absl::StatusOr<std::unique_ptr<PrivateFarm>> PrivateFarm::Open(const fs::path& home, const CancellationToken& stop) {
  absl::Status made = MakeDirectories(home, 0700);
  made.Update(MakeDirectories(home / "waiters"));
  if (!made.ok())
    return absl::InvalidArgumentError(std::string(made.message()) + "; set WHEELFARM_HOME to a writable directory");

  std::unique_ptr<PrivateFarm> farm(new PrivateFarm(home, stop));
  ASSIGN_OR_RETURN(std::unique_ptr<SharedDaemon> coordinator,
                   SharedDaemon::Use(home, "coordinator", {"--grpc", "127.0.0.1:0", "--http", "127.0.0.1:0"}, stop));
  std::string address;
  RE2::PartialMatch(coordinator->ready_line(), R"(grpc (\S+))", &address);
  ASSIGN_OR_RETURN(farm->address_, HostPort::Parse(address));
  ASSIGN_OR_RETURN(farm->token_, ReadTokenFile(coordinator->state() / "admin.token"));
  farm->coordinator_ = std::move(coordinator);
  RETURN_IF_ERROR(farm->CancelAbandonedJobs());  // Those of a command that was killed.
  return farm;
}

PrivateFarm::~PrivateFarm() {
  waiting_.Close();
  if (coordinator_ != nullptr) CancelAbandonedJobs().IgnoreError();  // The next command tries again.
}

absl::StatusOr<v1::SubmitResponse> PrivateFarm::SubmitAndStaff(
    absl::FunctionRef<absl::StatusOr<v1::SubmitResponse>()> submit) {
  ASSIGN_OR_RETURN(Fd jobs_lock, LockJobs());
  ASSIGN_OR_RETURN(v1::SubmitResponse response, submit());
  if (response.job().has_end_time()) return response;
  ASSIGN_OR_RETURN(waiting_, Lock(WaitersFile(response.job().id()), LockKind::kShared));
  jobs_lock.Close();
  RETURN_IF_ERROR(UseWorker());
  return response;
}

absl::Status PrivateFarm::UseWorker() {
  const fs::path token_file = coordinator_->state() / "worker.token";
  ASSIGN_OR_RETURN(worker_, SharedDaemon::Use(home_, "worker",
                                              {"--coordinator", address_.ToString(), "--token-file", token_file,
                                               "--name", "this-machine"},
                                              stop_));
  return absl::OkStatus();
}

absl::Status PrivateFarm::CheckCanRun(const v1::Job& job) const {
  if (!worker_->IsRunning()) {
    return absl::InternalError("the private farm's worker has ended; " + (home_ / "worker.log").string() +
                               " may say why");
  }
  if (!job.blocked()) return absl::OkStatus();
  return absl::FailedPreconditionError(job.waiting_reason() + " (the worker's config is " +
                                       (home_ / "worker.toml").string() + ")");
}

// Keeps a job from being taken for abandoned between its submission and its mark.
absl::StatusOr<Fd> PrivateFarm::LockJobs() const { return Lock(home_ / "waiters" / "gate", LockKind::kExclusive); }

fs::path PrivateFarm::WaitersFile(int64_t job_id) const { return home_ / "waiters" / std::to_string(job_id); }

absl::Status PrivateFarm::CancelAbandonedJobs() const {
  ASSIGN_OR_RETURN(const Fd jobs_lock, LockJobs());
  const CancellationToken never;  // This has to work after Ctrl-C too.
  const std::unique_ptr<FarmClient> client = FarmClient::OverGrpc({address_, token_}, never);
  v1::ListJobsRequest active;
  active.add_states(v1::Job::WAITING);
  active.add_states(v1::Job::RUNNING);
  ASSIGN_OR_RETURN(const v1::ListJobsResponse response, client->ListJobs(active));
  for (const v1::Job& job : response.jobs()) {
    if (!TryLock(WaitersFile(job.id()), LockKind::kExclusive).ok()) continue;
    const absl::Status cancelled = client->CancelJob(job.id(), /*for_everyone=*/true).status();
    if (!absl::IsFailedPrecondition(cancelled)) RETURN_IF_ERROR(cancelled);  // It may have ended meanwhile.
  }
  std::error_code error;
  for (const fs::path& path : ListOrEmpty(home_ / "waiters")) {
    if (TryLock(path, LockKind::kExclusive).ok()) fs::remove(path, error);
  }
  return absl::OkStatus();
}

}  // namespace wheelfarm
