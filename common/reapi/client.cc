#include "common/reapi/client.h"

#include <absl/strings/str_cat.h>
#include <grpcpp/impl/codegen/proto_utils.h>
#include <grpcpp/impl/rpc_method.h>
#include <grpcpp/support/sync_stream.h>

#include <optional>

#include "common/base/digest.h"
#include "common/base/status.h"
#include "common/rpc/client.h"

namespace wheelfarm {
namespace {

using grpc::internal::RpcMethod;

// A larger blob is streamed, in pieces of this size.
constexpr int64_t kMaxBatchedBlobBytes = 1 << 20;
// Each blob of a batch also takes about this much for its digest and status.
constexpr int64_t kBatchEntryBytes = 256;
constexpr int kMaxDigestsPerQuery = 10'000;
constexpr absl::Duration kStreamTimeout = absl::Hours(1);

absl::Status DamagedBlobError(const bazel::Digest& digest) {
  return absl::DataLossError(BlobName(digest) + " was damaged on its way");
}

absl::StatusOr<std::string> PieceOf(const ReapiClient::Upload& upload, int64_t offset) {
  if (upload.file.valid())
    return ReadAt(upload.file, offset, std::min(kMaxBatchedBlobBytes, upload.digest.size_bytes() - offset));
  return upload.bytes.substr(offset, kMaxBatchedBlobBytes);
}

template <typename Response, typename Request>
std::unique_ptr<grpc::ClientReader<Response>> StartReading(const Connection& connection, Call& call, const char* path,
                                                           const Request& request) {
  return std::unique_ptr<grpc::ClientReader<Response>>(grpc::internal::ClientReaderFactory<Response>::Create(
      connection.channel.get(), RpcMethod(path, RpcMethod::SERVER_STREAMING), call.context(), request));
}

}  // namespace

class ReapiClient::ServerCall : public Call {
 public:
  ServerCall(const ReapiClient& client, const CancellationToken& stop, absl::Duration timeout = kCallTimeout)
      : Call(*client.connection_, stop, timeout) {
    for (const auto& [name, value] : client.headers_) context()->AddMetadata(name, value);
  }
};

ReapiClient::ReapiClient(Endpoint endpoint, ServerOptions options)
    : connection_(std::make_unique<Connection>(std::move(endpoint))),
      instance_name_(std::move(options.instance_name)),
      headers_(std::move(options.headers)) {}

ReapiClient::~ReapiClient() = default;

absl::StatusOr<std::vector<bazel::Digest>> ReapiClient::FindMissingBlobs(const std::vector<bazel::Digest>& digests,
                                                                         absl::Duration timeout,
                                                                         const CancellationToken& stop) {
  std::vector<bazel::Digest> missing;
  bazel::FindMissingBlobsRequest request;
  request.set_instance_name(instance_name_);
  for (const bazel::Digest& digest : digests) {
    *request.add_blob_digests() = digest;
    if (request.blob_digests_size() < kMaxDigestsPerQuery && &digest != &digests.back()) continue;
    ServerCall call(*this, stop, timeout);
    ASSIGN_OR_RETURN(const auto response,
                     call.UnaryAt<bazel::FindMissingBlobsResponse>(reapi::kFindMissingBlobs, request));
    missing.insert(missing.end(), response.missing_blob_digests().begin(), response.missing_blob_digests().end());
    request.clear_blob_digests();
  }
  return missing;
}

absl::Status ReapiClient::ReadBlobs(const std::vector<bazel::Digest>& digests, Sink sink,
                                    const CancellationToken& stop) {
  bazel::BatchReadBlobsRequest batch;
  batch.set_instance_name(instance_name_);
  int64_t batch_bytes = 0;
  for (const bazel::Digest& digest : digests) {
    if (IsEmptyBlob(digest) || digest.size_bytes() > kMaxBatchedBlobBytes) {
      RETURN_IF_ERROR(digest.size_bytes() == 0 ? sink(digest, "", /*is_last=*/true) : ReadStream(digest, sink, stop));
      continue;
    }
    *batch.add_digests() = digest;
    batch_bytes += digest.size_bytes() + kBatchEntryBytes;
    if (batch_bytes + kMaxBatchedBlobBytes < kMaxBatchBytes) continue;
    RETURN_IF_ERROR(ReadBatch(batch, sink, stop));
    batch.clear_digests();
    batch_bytes = 0;
  }
  return batch.digests().empty() ? absl::OkStatus() : ReadBatch(batch, sink, stop);
}

absl::Status ReapiClient::ReadBatch(const bazel::BatchReadBlobsRequest& request, Sink sink,
                                    const CancellationToken& stop) {
  ServerCall call(*this, stop);
  ASSIGN_OR_RETURN(const auto response, call.UnaryAt<bazel::BatchReadBlobsResponse>(reapi::kBatchReadBlobs, request));
  if (response.responses_size() != request.digests_size()) return absl::DataLossError("a batch of blobs is incomplete");
  std::vector<bazel::Digest> missing;
  for (const bazel::BatchReadBlobsResponse::Response& blob : response.responses()) {
    const absl::Status status = FromStatusMessage(blob.status());
    if (absl::IsNotFound(status)) {
      missing.push_back(blob.digest());
      continue;
    }
    RETURN_IF_ERROR(status);
    if (Sha256Hex(blob.data()) != blob.digest().hash()) return DamagedBlobError(blob.digest());
    RETURN_IF_ERROR(sink(blob.digest(), blob.data(), /*is_last=*/true));
  }
  return missing.empty() ? absl::OkStatus() : MissingBlobsError(missing);
}

absl::Status ReapiClient::ReadStream(const bazel::Digest& digest, Sink sink, const CancellationToken& stop) {
  bazel::ReadRequest request;
  request.set_resource_name(ResourcePrefix() + BlobName(digest));
  ServerCall call(*this, stop, kStreamTimeout);
  Sha256 hash;
  const absl::Status status =
      call.ReadAll(*StartReading<bazel::ReadResponse>(*connection_, call, reapi::kRead, request),
                   [&](const bazel::ReadResponse& response) {
                     hash.Add(response.data());
                     if (hash.size_bytes() > digest.size_bytes()) return DamagedBlobError(digest);
                     return sink(digest, response.data(), /*is_last=*/false);
                   });
  if (absl::IsNotFound(status)) return MissingBlobsError({digest});
  RETURN_IF_ERROR(status);
  return hash.FinishHex() == digest.hash() ? sink(digest, "", /*is_last=*/true) : DamagedBlobError(digest);
}

absl::Status ReapiClient::WriteBlobs(const std::vector<Upload>& uploads, const CancellationToken& stop) {
  bazel::BatchUpdateBlobsRequest batch;
  batch.set_instance_name(instance_name_);
  int64_t batch_bytes = 0;
  for (const Upload& upload : uploads) {
    if (upload.digest.size_bytes() == 0) continue;  // Every server has the empty blob.
    if (upload.digest.size_bytes() > kMaxBatchedBlobBytes) {
      RETURN_IF_ERROR(WriteStream(upload, stop));
      continue;
    }
    bazel::BatchUpdateBlobsRequest::Request& blob = *batch.add_requests();
    *blob.mutable_digest() = upload.digest;
    ASSIGN_OR_RETURN(*blob.mutable_data(), PieceOf(upload, 0));
    batch_bytes += upload.digest.size_bytes() + kBatchEntryBytes;
    if (batch_bytes + kMaxBatchedBlobBytes < kMaxBatchBytes) continue;
    RETURN_IF_ERROR(WriteBatch(batch, stop));
    batch.clear_requests();
    batch_bytes = 0;
  }
  return batch.requests().empty() ? absl::OkStatus() : WriteBatch(batch, stop);
}

absl::Status ReapiClient::WriteBatch(const bazel::BatchUpdateBlobsRequest& request, const CancellationToken& stop) {
  ServerCall call(*this, stop);
  ASSIGN_OR_RETURN(const auto response,
                   call.UnaryAt<bazel::BatchUpdateBlobsResponse>(reapi::kBatchUpdateBlobs, request));
  for (const auto& blob : response.responses()) RETURN_IF_ERROR(FromStatusMessage(blob.status()));
  return absl::OkStatus();
}

absl::Status ReapiClient::WriteStream(const Upload& upload, const CancellationToken& stop) {
  ServerCall call(*this, stop, kStreamTimeout);
  bazel::WriteResponse response;
  const std::unique_ptr<grpc::ClientWriter<bazel::WriteRequest>> writer(
      grpc::internal::ClientWriterFactory<bazel::WriteRequest>::Create(
          connection_->channel.get(), RpcMethod(reapi::kWrite, RpcMethod::CLIENT_STREAMING), call.context(),
          &response));
  // The specification asks for a UUID of version 4.
  const std::string uuid = absl::StrCat(RandomHex(4), "-", RandomHex(2), "-4", RandomHex(2).substr(1), "-8",
                                        RandomHex(2).substr(1), "-", RandomHex(6));
  bazel::WriteRequest request;
  request.set_resource_name(absl::StrCat(ResourcePrefix(), "uploads/", uuid, "/", BlobName(upload.digest)));
  for (int64_t offset = 0; !request.finish_write(); offset += kMaxBatchedBlobBytes) {
    request.set_write_offset(offset);
    // The server refuses an upload that lacks a piece.
    request.set_data(PieceOf(upload, offset).value_or(""));
    request.set_finish_write(offset + kMaxBatchedBlobBytes >= upload.digest.size_bytes());
    if (!writer->Write(request)) break;
  }
  writer->WritesDone();
  RETURN_IF_ERROR(call.Outcome(writer->Finish()));
  return response.committed_size() == upload.digest.size_bytes() ? absl::OkStatus() : DamagedBlobError(upload.digest);
}

absl::StatusOr<bazel::ExecuteResponse> ReapiClient::Execute(
    bazel::ExecuteRequest request, absl::FunctionRef<void(const std::string& name, ExecutionStage)> on_update,
    const CancellationToken& stop) {
  request.set_instance_name(instance_name_);
  ServerCall call(*this, stop, absl::InfiniteDuration());
  std::optional<bazel::ExecuteResponse> response;
  const auto visit = [&](const bazel::Operation& operation) {
    RETURN_IF_ERROR(FromStatusMessage(operation.error()));
    bazel::ExecuteOperationMetadata metadata;
    if (!metadata.ParseFromString(operation.metadata().value()) ||
        (operation.done() && !response.emplace().ParseFromString(operation.response().value())))
      return absl::DataLossError("an operation is malformed");
    if (!operation.done()) on_update(operation.name(), metadata.stage());
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(call.ReadAll(*StartReading<bazel::Operation>(*connection_, call, reapi::kExecute, request), visit));
  if (!response) return absl::UnavailableError("the server ended the call before the action");
  return *std::move(response);
}

absl::Status ReapiClient::CancelOperation(const std::string& name, const CancellationToken& stop) {
  bazel::OperationRequest request;
  request.set_name(name);
  return ServerCall(*this, stop, absl::Seconds(2)).UnaryAt<bazel::Empty>(reapi::kCancelOperation, request).status();
}

}  // namespace wheelfarm
