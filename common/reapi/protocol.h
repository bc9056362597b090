// What the servers and clients of the Remote Execution API v2 (REAPI) agree on, besides its messages.
#pragma once

#include <absl/status/statusor.h>
#include <absl/strings/string_view.h>

#include <cstdint>
#include <string>
#include <vector>

#include "bazel/remote_execution.pb.h"

namespace wheelfarm {

// The paths of the methods.
namespace reapi {
inline constexpr const char* kGetCapabilities = "/build.bazel.remote.execution.v2.Capabilities/GetCapabilities";
inline constexpr const char* kGetActionResult = "/build.bazel.remote.execution.v2.ActionCache/GetActionResult";
inline constexpr const char* kUpdateActionResult = "/build.bazel.remote.execution.v2.ActionCache/UpdateActionResult";
inline constexpr const char* kFindMissingBlobs =
    "/build.bazel.remote.execution.v2.ContentAddressableStorage/FindMissingBlobs";
inline constexpr const char* kBatchUpdateBlobs =
    "/build.bazel.remote.execution.v2.ContentAddressableStorage/BatchUpdateBlobs";
inline constexpr const char* kBatchReadBlobs =
    "/build.bazel.remote.execution.v2.ContentAddressableStorage/BatchReadBlobs";
inline constexpr const char* kGetTree = "/build.bazel.remote.execution.v2.ContentAddressableStorage/GetTree";
inline constexpr const char* kExecute = "/build.bazel.remote.execution.v2.Execution/Execute";
inline constexpr const char* kWaitExecution = "/build.bazel.remote.execution.v2.Execution/WaitExecution";
inline constexpr const char* kCancelOperation = "/google.longrunning.Operations/CancelOperation";
inline constexpr const char* kRead = "/google.bytestream.ByteStream/Read";
inline constexpr const char* kWrite = "/google.bytestream.ByteStream/Write";
inline constexpr const char* kQueryWriteStatus = "/google.bytestream.ByteStream/QueryWriteStatus";
// These two are the farm's own, from helpers.proto.
inline constexpr const char* kTakeActions = "/wheelfarm.v1.Helpers/TakeActions";
inline constexpr const char* kFinishAction = "/wheelfarm.v1.Helpers/FinishAction";
}  // namespace reapi

using ExecutionStage = bazel::ExecuteOperationMetadata::Stage;

// The blobs of one batch call have at most this many bytes, which leaves room in gRPC's usual limit of 4 MiB.
inline constexpr int64_t kMaxBatchBytes = 3 << 20;
inline constexpr std::size_t kMaxReapiMessageBytes = 4 << 20;

bazel::Digest BlobDigest(absl::string_view bytes);
bool IsEmptyBlob(const bazel::Digest& digest);

// Returns INVALID_ARGUMENT unless the digest is a SHA-256 with a size. Its hash is then safe as a file name.
absl::Status CheckDigest(const bazel::Digest& digest);

// Returns "blobs/HASH/SIZE".
std::string BlobName(const bazel::Digest& digest);

bazel::ServerCapabilities ReapiCapabilities(bool can_execute);

// Returns the FAILED_PRECONDITION that asks a client to upload these inputs and try again.
absl::Status MissingBlobsError(const std::vector<bazel::Digest>& digests);
bool ReportsMissingBlobs(const bazel::Status& status);
bazel::Status ToStatusMessage(const absl::Status& status);
absl::Status FromStatusMessage(const bazel::Status& status);

// Returns the farm's name for the execution of an action. Each build has its own names.
std::string OperationName(const bazel::Digest& action);

// `response` is used only at the stage COMPLETED.
bazel::Operation MakeOperation(const bazel::Digest& action, ExecutionStage stage,
                               const bazel::ExecuteResponse& response);

// Returns whether the action ran and exited with 0.
inline bool HasSucceeded(const bazel::ExecuteResponse& response) {
  return response.status().code() == 0 && response.has_result() && response.result().exit_code() == 0;
}

}  // namespace wheelfarm
