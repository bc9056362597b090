#include "worker/run_worker.h"

#include <spdlog/spdlog.h>

#include <future>

#include "common/base/clock.h"
#include "common/base/digest.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "worker/attempt.h"
#include "worker/store/housekeeper.h"
#include "worker/toolchain/installed.h"
#include "worker/worker_loop.h"

namespace wheelfarm {
namespace {

constexpr absl::Duration kJoinTimeout = absl::Seconds(10);
constexpr absl::Duration kSyncTimeout = absl::Seconds(30);
constexpr absl::Duration kWaitForStopping = absl::Milliseconds(250);
constexpr absl::Duration kGoodbyeTimeout = absl::Seconds(2);

class AttemptThread : public WorkerLoop::Attempt {
 public:
  explicit AttemptThread(std::function<void(const CancellationToken&)> run)
      : end_(std::async(std::launch::async, std::move(run), std::cref(stop_))) {}

  void Stop() override { stop_.Cancel(); }
  bool HasEnded() const override { return end_.wait_for(std::chrono::seconds(0)) == std::future_status::ready; }

 private:
  CancellationToken stop_;
  std::future<void> end_;
};

class ThisMachine : public WorkerLoop::Host {
 public:
  ThisMachine(v1::Worker worker, const WorkerSetup& setup, InstalledToolchains& toolchains, CoordinatorLink& link,
              const CancellationToken& stop)
      : worker_(std::move(worker)),
        setup_(setup),
        toolchains_(toolchains),
        link_(link),
        stop_(stop),
        housekeeper_(setup.config, setup.shelf, setup.work_directory) {}

  v1::Worker Describe() override {
    v1::Worker worker = worker_;
    housekeeper_.Describe(worker);
    toolchains_.Describe(worker);
    return worker;
  }

  std::unique_ptr<WorkerLoop::Attempt> Start(const v1::Assignment& assignment) override {
    spdlog::info("job {}: {} {}+{}", assignment.job_id(), assignment.spec().package(), assignment.spec().version(),
                 assignment.variant());
    return std::make_unique<AttemptThread>([this, assignment](const CancellationToken& stop) {
      const v1::Attempt::State state = RunAttempt(assignment, setup_, housekeeper_, link_, stop);
      spdlog::info("job {}: {}", assignment.job_id(), EnumWord(v1::Attempt::State_Name(state)));
      // Before its share is free, so that the next job is not placed by a toolchain that has gone.
      if (state == v1::Attempt::WORKER_FAULT) toolchains_.ProbeAgain();
    });
  }

  void Report(const v1::FinishAttemptRequest& report) override { link_.FinishAttempt(report, stop_).IgnoreError(); }

 private:
  const v1::Worker worker_;
  const WorkerSetup& setup_;
  InstalledToolchains& toolchains_;
  CoordinatorLink& link_;
  const CancellationToken& stop_;
  Housekeeper housekeeper_;
};

absl::Status Serve(WorkerLoop& loop, CoordinatorLink& link, const CancellationToken& stop,
                   const std::function<void()>& on_joined) {
  while (true) {
    const bool had_joined = loop.has_joined();
    const absl::StatusOr<v1::SyncResponse> reply =
        link.Sync(loop.NextRequest(), had_joined ? kSyncTimeout : kJoinTimeout, stop);
    if (stop.cancelled()) return absl::OkStatus();
    const WorkerLoop::Next next = loop.TakeReply(reply, SteadyNow());
    if (!had_joined && loop.has_joined()) on_joined();
    if (next.end) return *next.end;
    stop.Wait(next.pause);
    // Most clear up at once, and their shares are then free in the next request.
    for (const absl::Time end = SteadyNow() + kWaitForStopping; loop.is_stopping() && SteadyNow() < end;) {
      if (stop.Wait(absl::Milliseconds(5))) break;
    }
  }
}

}  // namespace

absl::Status RunWorker(v1::Worker worker, const WorkerSetup& setup, CoordinatorLink& link,
                       const CancellationToken& stop, absl::Duration max_idle, const std::function<void()>& on_joined) {
  InstalledToolchains toolchains(setup, stop);
  if (absl::Status probed = toolchains.Probe(); !probed.ok()) return stop.cancelled() ? absl::OkStatus() : probed;
  ThisMachine machine(std::move(worker), setup, toolchains, link, stop);
  WorkerLoop loop(machine, RandomHex(8), max_idle, SteadyNow());
  absl::Status status = Serve(loop, link, stop, on_joined);
  // If this does not arrive, the lease runs out.
  if (loop.has_joined()) link.Sync(loop.Goodbye(), kGoodbyeTimeout, CancellationToken()).status().IgnoreError();
  return status;
}

}  // namespace wheelfarm
