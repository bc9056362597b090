// What the two gRPC services share.
#pragma once

#include <absl/functional/function_ref.h>
#include <grpcpp/impl/codegen/proto_utils.h>
#include <grpcpp/impl/service_type.h>
#include <grpcpp/server_context.h>
#include <grpcpp/support/sync_stream.h>

#include <memory>

#include "common/base/status.h"
#include "common/rpc/status.h"
#include "coordinator/farm.h"

namespace wheelfarm {

std::unique_ptr<grpc::Service> MakeFarmService(const Farm& farm);
std::unique_ptr<grpc::Service> MakeWorkersService(const Farm& farm);

// A call that has been let in.
struct Visit {
  // A lasting call is one that may have to be cut off.
  enum Length { kShort, kLasting };

  // Checks the caller's token, right and limits.
  static absl::StatusOr<Visit> Begin(Right right, const Farm& farm, grpc::ServerContextBase& context, Length length);

  template <typename Message>
  absl::Status Send(grpc::ServerWriter<Message>& writer, const Message& message) const {
    const bool is_sent = ticket->AwaitClient([&] { return writer.Write(message); });
    return is_sent ? absl::OkStatus() : absl::CancelledError("the caller has gone");
  }
  absl::Status SendChunk(grpc::ServerWriter<v1::Chunk>& writer, absl::string_view bytes) const;
  absl::Status SendFile(const Fd& file, int64_t offset, grpc::ServerWriter<v1::Chunk>& writer) const;
  absl::StatusOr<v1::Blob> ReceiveBlob(const BlobStore& blobs, int64_t most_bytes,
                                       grpc::ServerReader<v1::Chunk>& reader) const;

  Caller caller;
  std::unique_ptr<Calls::Ticket> ticket;
};

// The host that the call came from.
std::string AddressOf(const grpc::ServerContextBase& context);

// Empty if the call lacks it.
absl::string_view Metadata(const grpc::ServerContextBase& context, const char* key);

// Runs `handler` if the call is let in.
grpc::Status Serve(Right right, const Farm& farm, grpc::ServerContext& context,
                   absl::FunctionRef<absl::Status(const Visit&)> handler, Visit::Length length = Visit::kShort);

// Puts a handler's result in its response.
template <typename Message>
absl::Status Reply(absl::StatusOr<Message> result, Message* response) {
  if (!result.ok()) return result.status();
  *response = *std::move(result);
  return absl::OkStatus();
}

// GetUpload's answer.
v1::Blob PartialUpload(const BlobStore& blobs, const v1::UploadRequest& request);

}  // namespace wheelfarm
