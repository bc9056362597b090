#include "worker/run_worker.h"

#include <spdlog/spdlog.h>

#include <future>

#include "common/base/clock.h"
#include "common/base/digest.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "worker/attempt/attempt.h"
#include "worker/helper/helper.h"
#include "worker/local_store/disk_manager.h"
#include "worker/sync/sync_loop.h"
#include "worker/toolchain/installed.h"

namespace wheelfarm {
namespace {

class AttemptThread : public SyncLoop::Attempt {
 public:
  explicit AttemptThread(std::function<void(const CancellationToken&)> run)
      : end_(std::async(std::launch::async, std::move(run), std::cref(stop_))) {}

  void Stop() override { stop_.Cancel(); }
  bool HasEnded() const override { return end_.wait_for(std::chrono::seconds(0)) == std::future_status::ready; }

 private:
  CancellationToken stop_;
  std::future<void> end_;
};

class LocalHost : public SyncLoop::Host {
 public:
  LocalHost(v1::Worker worker, const WorkerSetup& setup, InstalledToolchains& toolchains, CoordinatorClient& client,
            const CancellationToken& stop)
      : worker_(std::move(worker)),
        setup_(setup),
        toolchains_(toolchains),
        client_(client),
        stop_(stop),
        disk_manager_(setup.store, {.work_directory = setup.work_directory,
                                    .parts = setup.config.parts,
                                    .max_failed_age = setup.config.keep_failed,
                                    .max_item_age = setup.config.store_time,
                                    .max_store_mb = setup.config.store_mb}),
        helper_(setup, worker_.machine().cores(), disk_manager_, client) {}

  v1::Worker Describe() override {
    v1::Worker worker = worker_;
    disk_manager_.Describe(worker);
    toolchains_.Describe(worker);
    return worker;
  }

  std::unique_ptr<SyncLoop::Attempt> Start(const v1::Assignment& assignment) override {
    spdlog::info("job {}: {} {}+{}", assignment.job_id(), assignment.spec().package(), assignment.spec().version(),
                 assignment.variant());
    return std::make_unique<AttemptThread>([this, assignment](const CancellationToken& stop) {
      const v1::Attempt::State state = RunAttempt(assignment, setup_, disk_manager_, client_, stop);
      spdlog::info("job {}: {}", assignment.job_id(), FormatEnumName(v1::Attempt::State_Name(state)));
      // This happens before the attempt's share is free, so that no job is assigned for a toolchain that has gone.
      if (state == v1::Attempt::WORKER_FAULT) toolchains_.ProbeAgain();
    });
  }

  void Report(const v1::FinishAttemptRequest& report) override { client_.FinishAttempt(report, stop_).IgnoreError(); }

  void Help(const std::vector<v1::HelpAssignment>& assignments) override { helper_.SetAssignments(assignments); }

 private:
  const v1::Worker worker_;
  const WorkerSetup& setup_;
  InstalledToolchains& toolchains_;
  CoordinatorClient& client_;
  const CancellationToken& stop_;
  DiskManager disk_manager_;
  Helper helper_;
};

}  // namespace

absl::Status RunWorker(v1::Worker worker, const WorkerSetup& setup, CoordinatorClient& client,
                       const CancellationToken& stop, absl::Duration max_idle, const std::function<void()>& on_joined) {
  InstalledToolchains toolchains(setup.config.toolchains, setup.layout, setup.work_directory, stop);
  if (absl::Status probed = toolchains.Probe(); !probed.ok()) return stop.cancelled() ? absl::OkStatus() : probed;
  LocalHost host(std::move(worker), setup, toolchains, client, stop);
  SyncLoop loop(host, RandomHex(8), max_idle, SteadyNow());
  return RunSyncLoop(loop, client, stop, on_joined);
}

}  // namespace wheelfarm
