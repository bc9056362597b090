// What the two gRPC services share.
#pragma once

#include <absl/functional/function_ref.h>
#include <grpcpp/impl/codegen/proto_utils.h>
#include <grpcpp/impl/service_type.h>
#include <grpcpp/server_context.h>
#include <grpcpp/support/sync_stream.h>

#include <memory>

#include "coordinator/farm.h"

namespace wheelfarm {

// Handlers that wait look this often whether their caller is still there.
inline constexpr absl::Duration kWaitSlice = absl::Milliseconds(500);

std::unique_ptr<grpc::Service> MakeFarmService(const Farm& farm);
std::unique_ptr<grpc::Service> MakeWorkersService(const Farm& farm);

absl::Status RequireRole(Role role, const Farm& farm, const grpc::ServerContext& context);

// Runs `handler` if the caller has the role.
grpc::Status ServeAs(Role role, const Farm& farm, const grpc::ServerContext& context,
                     absl::FunctionRef<absl::Status()> handler);

// Puts a handler's result in its response.
template <typename Message>
absl::Status Reply(absl::StatusOr<Message> result, Message* response) {
  if (!result.ok()) return result.status();
  *response = *std::move(result);
  return absl::OkStatus();
}

// CANCELLED if the caller has gone.
template <typename Message>
absl::Status Send(grpc::ServerWriter<Message>& writer, const Message& message) {
  return writer.Write(message) ? absl::OkStatus() : absl::CancelledError("the caller has gone");
}

absl::StatusOr<v1::Blob> ReceiveBlob(const BlobStore& blobs, int64_t most_bytes, const grpc::ServerContext& context,
                                     grpc::ServerReader<v1::Chunk>& reader);
absl::Status SendChunk(grpc::ServerWriter<v1::Chunk>& writer, absl::string_view bytes);
absl::Status SendFile(const Fd& file, int64_t offset, grpc::ServerWriter<v1::Chunk>& writer);

// GetUpload's answer.
v1::Blob PartialUpload(const BlobStore& blobs, const v1::UploadRequest& request);

}  // namespace wheelfarm
