#include "worker/helper/help_session.h"

#include <absl/strings/str_cat.h>
#include <spdlog/spdlog.h>

#include <list>

#include "common/base/status.h"
#include "common/base/text.h"
#include "worker/attempt/attempt_client.h"
#include "worker/attempt/matching_toolchain.h"
#include "worker/attempt/sandbox_options.h"

namespace wheelfarm {
namespace {

// A helper holds a build's sources and headers, but few of its outputs.
constexpr int kHelperDiskDivisor = 4;

}  // namespace

HelpSession::HelpSession(v1::HelpAssignment assignment, Host host)
    : assignment_(std::move(assignment)),
      host_(std::move(host)),
      directory_(host_.setup.work_directory / absl::StrCat("help-", assignment_.attempt().job_id(), "-", RandomHex(4))),
      thread_([this] {
        const absl::Status status = PrepareAndServe();
        if (!status.ok() && !stop_.cancelled()) {
          spdlog::info("job {}: cannot help: {}", assignment_.attempt().job_id(), PrintableLine(status.message()));
          mutex_.Lock();
          obstacle_ = PrintableLine(status.message(), 500);
          mutex_.Unlock();
          host_.on_change();
        }
        if (const absl::Status removed = RemoveTree(directory_); !removed.ok()) spdlog::warn("{}", removed.ToString());
        has_ended_ = true;
      }) {}

HelpSession::~HelpSession() {
  Stop();
  thread_.join();
}

void HelpSession::Describe(v1::TakeActionsRequest& request) const {
  const std::string& attempt_id = assignment_.attempt().attempt_id();
  const MutexLock lock(mutex_);
  if (is_ready_) request.add_ready_attempt_ids(attempt_id);
  if (!obstacle_.empty()) (*request.mutable_declined())[attempt_id] = obstacle_;
  for (const auto& [id, cancelled] : leases_) request.add_lease_ids(id);
}

void HelpSession::Start(const v1::ActionLease& lease) {
  const MutexLock lock(mutex_);
  if (!is_ready_ || !leases_.try_emplace(lease.id()).second) return;
  waiting_.push_back(lease);
  changed_.NotifyAll();
}

void HelpSession::Cancel(const std::string& lease_id) {
  const MutexLock lock(mutex_);
  if (const auto found = leases_.find(lease_id); found != leases_.end()) found->second.Cancel();
}

void HelpSession::Stop() {
  stop_.Cancel();
  const MutexLock lock(mutex_);
  is_ready_ = false;
  for (auto& [id, cancelled] : leases_) cancelled.Cancel();
  changed_.NotifyAll();
}

absl::Status HelpSession::PrepareAndServe() {
  const v1::Assignment& attempt = assignment_.attempt();
  const WorkerSetup& setup = host_.setup;
  AttemptClient client(host_.client, attempt.attempt_id(), stop_);
  ASSIGN_OR_RETURN(
      const AssembledToolchain toolchain,
      AssembleMatchingToolchain(attempt, assignment_.toolchain_fingerprint(), setup, client, directory_, stop_));
  host_.disk_manager.FreeSpace(attempt.needs().disk_mb() / kHelperDiskDivisor, /*from_store=*/true);
  RETURN_IF_ERROR(MakeDirectories(directory_ / "blobs"));

  spdlog::info("job {}: helping", attempt.job_id());
  const SandboxOptions options = SandboxOptionsFor(attempt, setup, directory_);
  const DiskMonitor disk(directory_, options.disk_limit_mb);
  const auto check_disk = [&] {
    return disk.is_over() ? absl::ResourceExhaustedError("the build's actions wrote more than disk_limit_mb")
                          : absl::OkStatus();
  };
  Serve({toolchain.layout, options.limits, options.max_silence, check_disk}, options.disk_limit_mb << 20);
  return absl::OkStatus();
}

// A slot is added only when an action finds none free, since each has a tree and a sandbox.
void HelpSession::Serve(const ActionRunner::Options& options, int64_t max_input_bytes) {
  const Endpoint& coordinator = host_.client.endpoint();
  ReapiClient cache({coordinator.address, assignment_.cache_token(), coordinator.ca_pem});
  InputCache inputs(cache, directory_ / "blobs", max_input_bytes);
  std::list<std::jthread> slots;
  mutex_.Lock();
  is_ready_ = !stop_.cancelled();
  mutex_.Unlock();
  host_.on_change();

  const MutexLock lock(mutex_);
  const auto lacks_slot = [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return !is_ready_ || std::ssize(slots) < std::min<int64_t>(host_.cores, std::ssize(leases_));
  };
  for (changed_.Wait(mutex_, lacks_slot); is_ready_; changed_.Wait(mutex_, lacks_slot)) {
    ActionRunner::Options own = options;
    own.layout.scratch = directory_ / absl::StrCat("slot-", slots.size());
    slots.emplace_back([&, own] {
      ActionRunner runner(own, cache, inputs);
      RunSlot(runner);
    });
  }
}

void HelpSession::RunSlot(ActionRunner& runner) {
  const auto has_work = [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return !is_ready_ || !waiting_.empty(); };
  mutex_.Lock();
  for (changed_.Wait(mutex_, has_work); is_ready_; changed_.Wait(mutex_, has_work)) {
    const v1::ActionLease lease = std::move(waiting_.front());
    waiting_.pop_front();
    const CancellationToken& cancelled = leases_.at(lease.id());
    mutex_.Unlock();
    const v1::FinishActionRequest report = runner.Run(lease, cancelled);
    // If this call is lost, the next TakeActions lacks the lease, and the action goes back into the queue.
    if (!cancelled.cancelled()) host_.client.FinishAction(report, cancelled).IgnoreError();
    mutex_.Lock();
    leases_.erase(lease.id());
  }
  mutex_.Unlock();
}

}  // namespace wheelfarm
