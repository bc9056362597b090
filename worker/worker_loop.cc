#include "worker/worker_loop.h"

#include <absl/time/clock.h>
#include <spdlog/spdlog.h>

#include <future>

#include "common/base/digest.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/machine/probe.h"
#include "worker/toolchain/probe.h"

namespace wheelfarm {
namespace {

// Lets a script start the coordinator and its workers together.
constexpr absl::Duration kPatienceAtStart = absl::Seconds(10);
constexpr absl::Duration kSyncTimeout = absl::Seconds(30);
constexpr absl::Duration kGoodbyeTimeout = absl::Seconds(2);

struct RunningAttempt {
  v1::Assignment assignment;
  StopFlag stop;
  std::future<v1::Attempt::State> end;
};

class WorkerLoop {
 public:
  WorkerLoop(const WorkerIdentity& identity, const WorkerSetup& setup, HostPort coordinator, CoordinatorLink& link,
             const StopFlag& stop)
      : setup_(setup), coordinator_(std::move(coordinator)), link_(link), stop_(stop) {
    request_.set_run_id(RandomHex(8));
    worker().set_id(identity.id);
    worker().set_name(identity.name);
    *worker().mutable_machine() = setup.machine;
  }

  absl::Status Run(const std::function<void()>& on_joined) {
    RETURN_IF_ERROR(ProbeToolchains());
    RETURN_IF_ERROR(Join());
    on_joined();
    request_.set_wait(true);
    absl::Status status = Serve();
    if (running_ != nullptr) running_->stop.Raise();
    request_.set_wait(false);
    request_.set_leaving(true);
    link_.Sync(request_, kGoodbyeTimeout, StopFlag()).status().IgnoreError();  // Otherwise the lease runs out.
    running_.reset();
    return status;
  }

 private:
  v1::Worker& worker() { return *request_.mutable_worker(); }

  // Keeps those that work, and returns the first error.
  absl::Status ProbeToolchains() {
    absl::Status status;
    worker().clear_toolchains();
    for (const ToolchainDefinition& definition : setup_.config.toolchains) {
      const absl::StatusOr<ProbedToolchain> probed =
          ProbeToolchain(definition, setup_.secrets, setup_.work_directory / "probe", stop_);
      status.Update(probed.status());
      if (!probed.ok()) continue;
      if (!probed->warning.empty()) spdlog::warn("toolchain '{}': {}", definition.name, probed->warning);
      *worker().add_toolchains() = probed->description;
    }
    return status;
  }

  absl::StatusOr<v1::SyncResponse> Sync(absl::Duration timeout) {
    worker().mutable_machine()->set_free_disk_mb(FreeDiskMb(setup_.work_directory));
    return link_.Sync(request_, timeout, stop_);
  }

  // ALREADY_EXISTS passes once the coordinator notices that this worker's last run is gone.
  static bool MayPass(const absl::Status& status) {
    return absl::IsUnavailable(status) || absl::IsAlreadyExists(status);
  }

  absl::Status Join() {
    const absl::Time give_up = absl::Now() + kPatienceAtStart;
    while (true) {
      absl::Status status = Sync(kPatienceAtStart).status();
      if (!MayPass(status) || absl::Now() > give_up) return status;
      stop_.Wait(absl::Milliseconds(200));
    }
  }

  absl::Status Serve() {
    absl::Status last;
    while (!stop_.raised()) {
      const absl::StatusOr<v1::SyncResponse> response = Sync(kSyncTimeout);
      const absl::Status& status = response.status();
      if (absl::IsUnauthenticated(status) || absl::IsPermissionDenied(status)) return status;
      if (status != last && !stop_.raised()) {
        status.ok() ? spdlog::info("the coordinator is back") : spdlog::warn("{}", std::string(status.message()));
      }
      last = status;
      if (status.ok()) {
        Obey(*response);
      } else {
        stop_.Wait(absl::Milliseconds(500));
      }
    }
    return absl::OkStatus();
  }

  void Obey(const v1::SyncResponse& response) {
    if (response.assignment().attempt_id() == request_.attempt_id()) return;
    if (running_ != nullptr) {
      EndAttempt();
    } else {
      StartAttempt(response);
    }
  }

  void StartAttempt(const v1::SyncResponse& response) {
    running_ = std::make_unique<RunningAttempt>();
    const v1::Assignment& assignment = running_->assignment = response.assignment();
    spdlog::info("job {}: {} {}+{}", assignment.job_id(), assignment.spec().package(), assignment.spec().version(),
                 assignment.variant());
    request_.set_attempt_id(assignment.attempt_id());
    worker().set_job_id(assignment.job_id());
    running_->end =
        std::async(std::launch::async, RunAttempt, std::cref(assignment), std::cref(setup_),
                   HostPort{coordinator_.host, response.http_port()}, std::ref(link_), std::cref(running_->stop));
  }

  void EndAttempt() {
    running_->stop.Raise();
    const v1::Attempt::State state = running_->end.get();
    spdlog::info("job {}: {}", worker().job_id(), EnumWord(v1::Attempt::State_Name(state)));
    running_.reset();
    request_.clear_attempt_id();
    worker().clear_job_id();
    if (state != v1::Attempt::HANDED_BACK && state != v1::Attempt::WORKER_FAULT) return;
    if (const absl::Status status = ProbeToolchains(); !status.ok()) spdlog::warn("{}", std::string(status.message()));
  }

  const WorkerSetup& setup_;
  const HostPort coordinator_;
  CoordinatorLink& link_;
  const StopFlag& stop_;
  v1::SyncRequest request_;
  std::unique_ptr<RunningAttempt> running_;
};

}  // namespace

absl::Status RunWorker(const WorkerIdentity& identity, const WorkerSetup& setup, const HostPort& coordinator,
                       CoordinatorLink& link, const StopFlag& stop, const std::function<void()>& on_joined) {
  const absl::Status status = WorkerLoop(identity, setup, coordinator, link, stop).Run(on_joined);
  return stop.raised() ? absl::OkStatus() : status;
}

}  // namespace wheelfarm
