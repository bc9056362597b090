#include "worker/execution_relay/execution_relay.h"

#include <absl/strings/str_cat.h>

#include <algorithm>

#include "common/base/backoff.h"
#include "common/base/clock.h"
#include "common/base/status.h"
#include "common/base/text.h"

namespace wheelfarm {
namespace {

using OperationStages = bazel::ExecuteOperationMetadata;

// Each action is a call on one connection to the coordinator, and holds its list of inputs in Bazel's memory.
constexpr int kMaxBazelJobs = 1000;
constexpr int64_t kMemoryPerJobMb = 32;
constexpr std::size_t kMaxReuploadedActions = 100'000;
constexpr Backoff kExecuteBackoff{.first = absl::Milliseconds(500), .max = absl::Seconds(5)};

// Reads the call's first message, and passes it to the handler.
template <typename Request, typename Handler>
absl::Status WithRequest(SandboxCall& call, Handler handler) {
  Request request;
  ASSIGN_OR_RETURN(const bool has_request, call.Receive(request));
  return has_request ? handler(call, request) : absl::InvalidArgumentError("the call has no request");
}

template <typename Object, typename Request>
absl::Status WithRequest(SandboxCall& call, Object& object,
                         absl::Status (Object::*method)(SandboxCall&, const Request&)) {
  return WithRequest<Request>(call, std::bind_front(method, &object));
}

}  // namespace

int JobsWithHelpers(int local_slots, int helper_slots, int64_t memory_mb) {
  // The spare jobs prepare actions, so that a slot never waits for Bazel.
  const int64_t slots = int64_t{local_slots} + helper_slots;
  const int64_t jobs =
      std::min({slots + std::max<int64_t>(2, slots / 2), int64_t{kMaxBazelJobs}, memory_mb / kMemoryPerJobMb});
  return std::max(local_slots, static_cast<int>(jobs));
}

ExecutionRelay::ExecutionRelay(CacheClient& cache, const Options& options)
    : coordinator_(cache.endpoint().executor),
      slots_(options.local_slots),
      cache_(cache, coordinator_, options.temp_directory, closing_) {}

absl::StatusOr<std::unique_ptr<ExecutionRelay>> ExecutionRelay::Start(Fd listener, CacheClient& cache,
                                                                      const Options& options) {
  std::unique_ptr<ExecutionRelay> relay(new ExecutionRelay(cache, options));
  // A call that Bazel has been answered may still be cancelling its action, so there can be more calls than jobs.
  ASSIGN_OR_RETURN(relay->server_, SandboxServer::Start(std::move(listener), 2 * options.jobs + 100,
                                                        std::bind_front(&ExecutionRelay::Serve, relay.get()),
                                                        [&slots = relay->slots_] { slots.Tick(SteadyNow()); }));
  return relay;
}

ExecutionRelay::~ExecutionRelay() {
  closing_.Cancel();
  slots_.Close();
  server_.reset();
}

absl::Status ExecutionRelay::Serve(SandboxCall& call) {
  const std::string& path = call.path();
  if (path == reapi::kExecute) return WithRequest(call, *this, &ExecutionRelay::Execute);
  if (path == reapi::kGetActionResult) return WithRequest(call, cache_, &RelayedCacheMethods::GetActionResult);
  if (path == reapi::kFindMissingBlobs) return WithRequest(call, cache_, &RelayedCacheMethods::FindMissingBlobs);
  if (path == reapi::kRead) return WithRequest(call, cache_, &RelayedCacheMethods::Read);
  if (path == reapi::kWrite) return WithRequest(call, cache_, &RelayedCacheMethods::Write);
  if (path == reapi::kUpdateActionResult) {
    return WithRequest<bazel::UpdateActionResultRequest>(call, [&](SandboxCall&, const auto& request) {
      slots_.Release(request.action_digest().hash());
      return cache_.UpdateActionResult(call, request);
    });
  }
  if (path == reapi::kGetCapabilities) return call.Send(ReapiCapabilities(/*can_execute=*/true));
  // Both answers make Bazel start again from the beginning.
  if (path == reapi::kQueryWriteStatus) return call.Send(bazel::QueryWriteStatusResponse());
  if (path == reapi::kWaitExecution) return absl::NotFoundError("execute the action again");
  return absl::UnimplementedError("this port serves only the calls that Bazel makes");
}

absl::Status ExecutionRelay::Execute(SandboxCall& call, const bazel::ExecuteRequest& request) {
  const bazel::Digest& action = request.action_digest();
  RETURN_IF_ERROR(CheckDigest(action));
  RETURN_IF_ERROR(call.BeginWaiting());
  LocalSlots::Ticket ticket(slots_, action.hash());
  const CancellationToken& granted = ticket.granted();
  const auto on_update = [&](const std::string&, ExecutionStage stage) {
    ticket.SetOnHelper(stage == OperationStages::EXECUTING);
  };
  bool may_be_queued = false;
  for (int tries = 1; !granted.cancelled(); ++tries) {
    const absl::StatusOr<bazel::ExecuteResponse> response = coordinator_.Execute(request, on_update, granted);
    may_be_queued = !response.ok();
    if (response.ok() && Accept(action, *response)) {
      ticket.SetOnHelper(true);
      slots_.Release(action.hash());  // It may have been given a slot just as it ended.
      return call.Send(MakeOperation(action, OperationStages::COMPLETED, *response));
    }
    ticket.SetOnHelper(false);
    response.ok() ? ticket.Claim() : static_cast<void>(granted.Wait(kExecuteBackoff.After(tries)));
  }
  // Bazel repeats a call after most errors, but after this one it runs the action itself at once.
  call.Finish(absl::FailedPreconditionError("the build's own worker runs this action"));
  if (may_be_queued) coordinator_.CancelOperation(OperationName(action), closing_).IgnoreError();
  return absl::OkStatus();
}

bool ExecutionRelay::Accept(const bazel::Digest& action, const bazel::ExecuteResponse& response) {
  const MutexLock lock(mutex_);
  if (HasSucceeded(response)) {
    if (response.cached_result()) return true;
    const bazel::ExecutedActionMetadata& run = response.result().execution_metadata();
    v1::BuildProfile::Helper& helper = helpers_[run.worker()];
    helper.set_name(run.worker());
    helper.set_actions(helper.actions() + 1);
    helper.set_busy_ms(helper.busy_ms() + absl::ToInt64Milliseconds(FromTimestamp(run.execution_completed_timestamp()) -
                                                                    FromTimestamp(run.execution_start_timestamp())));
    return true;
  }
  // Bazel uploads each input once in a build, so a lost header would otherwise fail every later compile that has it.
  if (ReportsMissingBlobs(response.status()) && reuploaded_.size() < kMaxReuploadedActions &&
      reuploaded_.insert(action.hash()).second) {
    cache_.ForgetKnownBlobs();
    return true;
  }
  if (++failures_ == 1) {
    first_failure_ = response.status().code() == 0 ? absl::StrCat("it exited with ", response.result().exit_code())
                                                   : PrintableLine(response.status().message(), 300);
  }
  return false;
}

void ExecutionRelay::AddTo(v1::Progress& progress) const {
  progress.set_actions_on_helpers(slots_.CountOnHelpers());
  const MutexLock lock(mutex_);
  int64_t helped = 0;
  for (const auto& [name, helper] : helpers_) helped += helper.actions();
  progress.set_actions_helped(helped);
}

void ExecutionRelay::AddTo(v1::BuildProfile& profile) const {
  const MutexLock lock(mutex_);
  for (const auto& [name, helper] : helpers_) *profile.add_helpers() = helper;
  profile.set_actions_failed_on_helpers(failures_);
}

std::string ExecutionRelay::first_failure() const {
  const MutexLock lock(mutex_);
  return first_failure_;
}

}  // namespace wheelfarm
