#include "worker/worker_loop.h"

#include <absl/algorithm/container.h>
#include <absl/time/clock.h>
#include <spdlog/spdlog.h>

#include <future>
#include <list>

#include "common/base/digest.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "worker/toolchain/probe.h"

namespace wheelfarm {
namespace {

// Lets a script start the coordinator and its workers together.
constexpr absl::Duration kPatienceAtStart = absl::Seconds(10);
// The coordinator takes up to half a minute to miss a run whose machine lost power.
constexpr absl::Duration kPatienceWithEarlierRun = absl::Seconds(45);
constexpr absl::Duration kSyncTimeout = absl::Seconds(30);
constexpr absl::Duration kWaitForStopping = absl::Milliseconds(250);
constexpr absl::Duration kGoodbyeTimeout = absl::Seconds(2);

struct RunningAttempt {
  v1::Assignment assignment;
  StopFlag stop;
  // The worker's toolchains, if the attempt gave reason to look at them again.
  std::optional<v1::Worker> probed;
  std::future<v1::Attempt::State> end;
  // When the last Sync began.
  bool was_over = false;
};

class WorkerLoop {
 public:
  WorkerLoop(v1::Worker worker, const WorkerSetup& setup, CoordinatorLink& link, const StopFlag& stop)
      : setup_(setup), link_(link), stop_(stop), housekeeper_(setup.config, setup.shelf, setup.work_directory) {
    request_.set_run_id(RandomHex(8));
    *request_.mutable_worker() = std::move(worker);
  }

  absl::Status Run(absl::Duration most_idle, const std::function<void()>& on_joined) {
    RETURN_IF_ERROR(ProbeToolchains(worker()));
    RETURN_IF_ERROR(Join());
    on_joined();
    absl::Status status = Serve(most_idle);
    for (RunningAttempt& attempt : running_) attempt.stop.Raise();
    request_.set_wait(false);
    request_.set_leaving(true);
    link_.Sync(request_, kGoodbyeTimeout, StopFlag()).status().IgnoreError();  // Otherwise the lease runs out.
    running_.clear();
    return status;
  }

 private:
  v1::Worker& worker() { return *request_.mutable_worker(); }

  // Keeps those that work, and returns the first error.
  absl::Status ProbeToolchains(v1::Worker& worker) const {
    absl::Status status;
    for (const ToolchainDefinition& definition : setup_.config.toolchains) {
      const absl::StatusOr<ProbedToolchain> probed =
          ProbeToolchain(definition, {}, setup_.layout, setup_.work_directory / ("probe-" + RandomHex(4)), stop_);
      status.Update(probed.status());
      if (!probed.ok()) continue;
      if (!probed->warning.empty()) spdlog::warn("toolchain '{}': {}", definition.name, probed->warning);
      *worker.add_toolchains() = probed->description;
    }
    return status;
  }

  absl::StatusOr<v1::SyncResponse> Sync(absl::Duration timeout) {
    housekeeper_.Describe(worker());
    worker().clear_shares();
    request_.clear_attempt_ids();
    for (RunningAttempt& attempt : running_) {
      *worker().add_shares() = attempt.assignment.share();
      attempt.was_over = attempt.end.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
      if (!attempt.stop.raised()) request_.add_attempt_ids(attempt.assignment.attempt_id());
    }
    return link_.Sync(request_, timeout, stop_);
  }

  static absl::Duration PatienceWith(const absl::Status& status) {
    if (absl::IsAlreadyExists(status)) return kPatienceWithEarlierRun;
    if (absl::IsResourceExhausted(status)) return absl::InfiniteDuration();
    return absl::IsUnavailable(status) ? kPatienceAtStart : absl::ZeroDuration();
  }

  absl::Status Join() {
    const absl::Time start = absl::Now();
    for (absl::Status last;;) {
      absl::Status status = Sync(kPatienceAtStart).status();
      if (absl::Now() - start >= PatienceWith(status) || stop_.Wait(absl::Milliseconds(200))) return status;
      if (std::exchange(last, status) != status && absl::IsResourceExhausted(status))
        spdlog::warn("{}", std::string(status.message()));
    }
  }

  absl::Status Serve(absl::Duration most_idle) {
    absl::Status last;
    absl::Time last_busy = absl::Now();
    while (!stop_.raised()) {
      if (!running_.empty()) last_busy = absl::Now();
      // One that is ending may take minutes to clear up. The others' leases need renewing meanwhile, and its share
      // is to be offered as soon as it is free.
      request_.set_wait(!CollectStopped(kWaitForStopping));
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
      if (running_.empty() && absl::Now() - last_busy >= most_idle) {
        spdlog::info("leaving, after {} without a job", absl::FormatDuration(most_idle));
        break;
      }
    }
    return absl::OkStatus();
  }

  void Obey(const v1::SyncResponse& response) {
    for (RunningAttempt& attempt : running_) {
      const auto is_it = [&](const v1::Assignment& assigned) {
        return assigned.attempt_id() == attempt.assignment.attempt_id();
      };
      if (absl::c_none_of(response.assignments(), is_it)) attempt.stop.Raise();
      if (attempt.was_over && !attempt.stop.raised()) GiveUp(attempt.assignment);
    }
    for (const v1::Assignment& assignment : response.assignments()) {
      const auto is_it = [&](const RunningAttempt& attempt) {
        return attempt.assignment.attempt_id() == assignment.attempt_id();
      };
      if (absl::c_none_of(running_, is_it)) Start(assignment);
    }
  }

  // Its own report was not taken, and this worker would otherwise renew its lease for ever.
  void GiveUp(const v1::Assignment& assignment) {
    v1::FinishAttemptRequest request;
    request.set_attempt_id(assignment.attempt_id());
    request.set_state(v1::Attempt::WORKER_FAULT);
    request.set_failure("the coordinator did not take the attempt's report; are the two of one version?");
    link_.FinishAttempt(request, stop_).IgnoreError();
  }

  void Start(const v1::Assignment& assignment) {
    spdlog::info("job {}: {} {}+{}", assignment.job_id(), assignment.spec().package(), assignment.spec().version(),
                 assignment.variant());
    RunningAttempt& attempt = running_.emplace_back();
    attempt.assignment = assignment;
    attempt.end = std::async(std::launch::async, [this, &attempt] {
      const v1::Attempt::State state = RunAttempt(attempt.assignment, setup_, housekeeper_, link_, attempt.stop);
      // On this thread, since the other jobs' leases cannot wait for it.
      const absl::Status probed =
          state == v1::Attempt::WORKER_FAULT ? ProbeToolchains(attempt.probed.emplace()) : absl::OkStatus();
      if (!probed.ok()) spdlog::warn("{}", std::string(probed.message()));
      return state;
    });
  }

  // Returns whether any is still stopping after `patience`.
  bool CollectStopped(absl::Duration patience) {
    const auto deadline = std::chrono::steady_clock::now() + absl::ToChronoNanoseconds(patience);
    running_.remove_if([&](RunningAttempt& attempt) {
      if (!attempt.stop.raised() || attempt.end.wait_until(deadline) != std::future_status::ready) return false;
      const v1::Attempt::State state = attempt.end.get();
      spdlog::info("job {}: {}", attempt.assignment.job_id(), EnumWord(v1::Attempt::State_Name(state)));
      if (attempt.probed) *worker().mutable_toolchains() = attempt.probed->toolchains();
      return true;
    });
    return absl::c_any_of(running_, [](const RunningAttempt& attempt) { return attempt.stop.raised(); });
  }

  const WorkerSetup& setup_;
  CoordinatorLink& link_;
  const StopFlag& stop_;
  Housekeeper housekeeper_;
  v1::SyncRequest request_;
  std::list<RunningAttempt> running_;
};

}  // namespace

absl::Status RunWorker(v1::Worker worker, const WorkerSetup& setup, CoordinatorLink& link, const StopFlag& stop,
                       absl::Duration most_idle, const std::function<void()>& on_joined) {
  const absl::Status status = WorkerLoop(std::move(worker), setup, link, stop).Run(most_idle, on_joined);
  return stop.raised() ? absl::OkStatus() : status;
}

}  // namespace wheelfarm
