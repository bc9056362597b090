#include "common/reapi/protocol.h"

#include <absl/algorithm/container.h>
#include <absl/strings/cord.h>
#include <absl/strings/str_cat.h>

#include "common/base/digest.h"
#include "common/base/text.h"

namespace wheelfarm {
namespace {

constexpr const char* kPreconditionFailureType = "type.googleapis.com/google.rpc.PreconditionFailure";
constexpr const char* kReapiTypePrefix = "type.googleapis.com/build.bazel.remote.execution.v2.";

void Pack(const google::protobuf::Message& message, bazel::Packed& packed) {
  packed.set_type_url(kReapiTypePrefix + message.GetDescriptor()->name());
  packed.set_value(message.SerializeAsString());
}

}  // namespace

bazel::Digest BlobDigest(absl::string_view bytes) {
  bazel::Digest digest;
  digest.set_hash(Sha256Hex(bytes));
  digest.set_size_bytes(std::ssize(bytes));
  return digest;
}

bool IsEmptyBlob(const bazel::Digest& digest) { return digest.size_bytes() == 0 && digest.hash() == Sha256Hex(""); }

absl::Status CheckDigest(const bazel::Digest& digest) {
  if (IsSha256Hex(digest.hash()) && digest.size_bytes() >= 0) return absl::OkStatus();
  return absl::InvalidArgumentError("a digest must be a SHA-256 in lower-case hex, with a size that is not negative");
}

std::string BlobName(const bazel::Digest& digest) {
  return absl::StrCat("blobs/", digest.hash(), "/", digest.size_bytes());
}

bazel::ServerCapabilities ReapiCapabilities(bool can_execute) {
  bazel::ServerCapabilities capabilities;
  bazel::ServerCapabilities::Cache& cache = *capabilities.mutable_cache_capabilities();
  cache.add_digest_functions(bazel::ServerCapabilities::SHA256);
  cache.mutable_action_cache_update_capabilities()->set_update_enabled(true);
  cache.set_max_batch_total_size_bytes(kMaxBatchBytes);
  cache.set_symlink_absolute_path_strategy(2);
  capabilities.mutable_execution_capabilities()->set_digest_function(bazel::ServerCapabilities::SHA256);
  capabilities.mutable_execution_capabilities()->set_exec_enabled(can_execute);
  // Bazel 4 to 7 refuse a server whose range lacks 2.0.
  capabilities.mutable_low_api_version()->set_major(2);
  capabilities.mutable_high_api_version()->set_major(2);
  capabilities.mutable_high_api_version()->set_minor(1);
  return capabilities;
}

absl::Status MissingBlobsError(const std::vector<bazel::Digest>& digests) {
  bazel::PreconditionFailure failure;
  for (const bazel::Digest& digest : digests) {
    bazel::PreconditionFailure::Violation& violation = *failure.add_violations();
    violation.set_type("MISSING");
    violation.set_subject(BlobName(digest));
  }
  absl::Status error = absl::FailedPreconditionError("the cache lacks " + BlobName(digests.front()));
  error.SetPayload(kPreconditionFailureType, absl::Cord(failure.SerializeAsString()));
  return error;
}

bool ReportsMissingBlobs(const bazel::Status& status) {
  return absl::c_any_of(status.details(),
                        [](const bazel::Packed& detail) { return detail.type_url() == kPreconditionFailureType; });
}

bazel::Status ToStatusMessage(const absl::Status& status) {
  bazel::Status message;
  message.set_code(static_cast<int>(status.code()));
  message.set_message(PrintableLine(status.message()));
  if (const absl::optional<absl::Cord> failure = status.GetPayload(kPreconditionFailureType)) {
    bazel::Packed& detail = *message.add_details();
    detail.set_type_url(kPreconditionFailureType);
    detail.set_value(std::string(*failure));
  }
  return message;
}

absl::Status FromStatusMessage(const bazel::Status& status) {
  return {static_cast<absl::StatusCode>(status.code()), status.message()};
}

std::string OperationName(const bazel::Digest& action) { return "operations/" + action.hash(); }

bazel::Operation MakeOperation(const bazel::Digest& action, ExecutionStage stage,
                               const bazel::ExecuteResponse& response) {
  bazel::ExecuteOperationMetadata metadata;
  metadata.set_stage(stage);
  *metadata.mutable_action_digest() = action;
  bazel::Operation operation;
  operation.set_name(OperationName(action));
  Pack(metadata, *operation.mutable_metadata());
  operation.set_done(stage == bazel::ExecuteOperationMetadata::COMPLETED);
  if (operation.done()) Pack(response, *operation.mutable_response());
  return operation;
}

}  // namespace wheelfarm
