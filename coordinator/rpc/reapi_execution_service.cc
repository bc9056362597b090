// The Execution service of the Remote Execution API, and the Helpers service that takes its actions.
#include "common/reapi/protocol.h"
#include "coordinator/rpc/methods.h"
#include "coordinator/rpc/service.h"

namespace wheelfarm {
namespace {

using Stages = bazel::ExecuteOperationMetadata;

constexpr int64_t kMaxActionBytes = 64 << 10;
constexpr absl::Duration kTakeActionsWait = absl::Seconds(2);

// An action names no toolchain, so only the build that a toolchain was made for can say what it means.
absl::StatusOr<CacheView> OpenForExecution(const CallContext& call, const ReapiAccess& access,
                                           const std::string& instance_name) {
  ASSIGN_OR_RETURN(CacheView cache, access.Open(call, instance_name));
  if (!cache.grant().attempt_id.empty()) return cache;
  return absl::PermissionDeniedError("only the farm's own builds can execute actions; use it as a --remote_cache");
}

absl::StatusOr<bazel::Action> ReadAction(const CacheView& cache, const bazel::Digest& digest) {
  const absl::StatusOr<std::string> bytes = cache.ReadBlob(digest, kMaxActionBytes);
  if (absl::IsNotFound(bytes.status())) return MissingBlobsError({digest});
  RETURN_IF_ERROR(bytes.status());
  bazel::Action action;
  if (!action.ParseFromString(*bytes)) return absl::InvalidArgumentError("the Action is malformed");
  action.DiscardUnknownFields();
  RETURN_IF_ERROR(CheckDigest(action.command_digest()));
  RETURN_IF_ERROR(CheckDigest(action.input_root_digest()));
  return action;
}

// Sends the operation at each of its stages. It goes on if the caller leaves, since WaitExecution may follow.
absl::Status FollowOperation(const CallContext& call, ActionQueue& actions, const std::string& attempt_id,
                             const std::string& name) {
  for (ExecutionStage known = Stages::UNKNOWN;;) {
    ASSIGN_OR_RETURN(const ActionQueue::OperationState state, actions.Await(attempt_id, name, known, absl::Seconds(1)));
    RETURN_IF_ERROR(call.caller.check_connected());
    if (std::exchange(known, state.stage) == state.stage) continue;
    const bazel::Operation operation = MakeOperation(state.action_digest, state.stage, state.response);
    if (operation.done()) return call.Reply(operation);
    RETURN_IF_ERROR(call.Send(operation));
  }
}

absl::Status Execute(const CallContext& call, const CacheView& cache, ActionQueue& actions,
                     const bazel::ExecuteRequest& request) {
  const bazel::Digest& digest = request.action_digest();
  const absl::StatusOr<bazel::Action> action = ReadAction(cache, digest);
  bazel::ExecuteResponse response;
  if (absl::IsFailedPrecondition(action.status())) {
    *response.mutable_status() = ToStatusMessage(action.status());
    return call.Reply(MakeOperation(digest, Stages::COMPLETED, response));
  }
  RETURN_IF_ERROR(action.status());
  if (!request.skip_cache_lookup() && !action->do_not_cache()) {
    if (absl::StatusOr<bazel::ActionResult> cached = cache.GetResult(digest); cached.ok()) {
      *response.mutable_result() = *std::move(cached);
      response.set_cached_result(true);
      return call.Reply(MakeOperation(digest, Stages::COMPLETED, response));
    }
  }
  RETURN_IF_ERROR(actions.Submit(cache.grant().attempt_id, digest, *action));
  return FollowOperation(call, actions, cache.grant().attempt_id, OperationName(digest));
}

}  // namespace

void AddReapiExecutionMethods(Service& service, const ReapiAccess& access, ActionQueue& actions) {
  service.AddStream<bazel::ExecuteRequest>(
      {reapi::kExecute}, [access, &actions](const CallContext& call, const bazel::ExecuteRequest& request) {
        ASSIGN_OR_RETURN(const CacheView cache, OpenForExecution(call, access, request.instance_name()));
        return Execute(call, cache, actions, request);
      });
  service.AddStream<bazel::OperationRequest>(
      {reapi::kWaitExecution}, [access, &actions](const CallContext& call, const bazel::OperationRequest& request) {
        ASSIGN_OR_RETURN(const CacheView cache, OpenForExecution(call, access, ""));
        return FollowOperation(call, actions, cache.grant().attempt_id, request.name());
      });
  service.AddStream<bazel::OperationRequest>(
      {reapi::kCancelOperation}, [access, &actions](const CallContext& call, const bazel::OperationRequest& request) {
        ASSIGN_OR_RETURN(const CacheView cache, OpenForExecution(call, access, ""));
        RETURN_IF_ERROR(actions.Cancel(cache.grant().attempt_id, request.name()));
        return call.Reply(bazel::Empty());
      });
}

void AddHelperMethods(Service& service, HelperPool& helpers, ActionQueue& actions, BazelCache& cache) {
  service.Add<v1::TakeActionsRequest>({reapi::kTakeActions, Permission::kWork},
                                      [&](const Caller& caller, const v1::TakeActionsRequest& request) {
                                        for (const auto& [attempt_id, why] : request.declined())
                                          helpers.Decline(caller.worker_id, attempt_id, why);
                                        return actions.Take(caller.worker_id, request, kTakeActionsWait);
                                      });
  service.Add<v1::FinishActionRequest>({reapi::kFinishAction, Permission::kWork},
                                       [&](const Caller& caller, const v1::FinishActionRequest& request) {
                                         helpers.FinishAction(caller.worker_id, request, cache);
                                         return bazel::Empty();
                                       });
}

}  // namespace wheelfarm
