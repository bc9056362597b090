// The gRPC client code that the command line and the worker share.
#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>
#include <grpcpp/channel.h>
#include <grpcpp/client_context.h>
#include <grpcpp/impl/codegen/proto_utils.h>
#include <grpcpp/support/sync_stream.h>

#include <memory>
#include <string>

#include "common/base/cancellation.h"
#include "common/base/files.h"
#include "common/base/status.h"
#include "common/net/address.h"
#include "wheelfarm/v1/wheel.pb.h"

namespace wheelfarm {

inline constexpr absl::Duration kCallTimeout = absl::Seconds(60);

// A channel to a coordinator. It is thread-safe.
struct Connection : Endpoint {
  // The channel connects when it is first used, and reconnects after a failure.
  explicit Connection(Endpoint endpoint);

  std::shared_ptr<grpc::Channel> channel;
};

// One RPC. Cancelling `stop` cancels it. The connection and the token must outlive the call.
class Call {
 public:
  Call(const Connection& connection, const CancellationToken& stop, absl::Duration timeout = kCallTimeout);

  grpc::ClientContext* context() { return &context_; }

  // Converts the call's status. gRPC's own failures become UNAVAILABLE, with a message that names the fix.
  absl::Status Outcome(const grpc::Status& status) const;

  template <typename Stub, typename Request, typename Response>
  absl::StatusOr<Response> Unary(Stub& stub,
                                 grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&, Response*),
                                 const Request& request) {
    Response response;
    RETURN_IF_ERROR(Outcome((stub.*method)(&context_, request, &response)));
    return response;
  }

  // Calls a method that has no generated stub. `path` is "/SERVICE/METHOD".
  template <typename Response>
  absl::StatusOr<Response> UnaryAt(const char* path, const google::protobuf::MessageLite& request) {
    Response response;
    RETURN_IF_ERROR(UnaryAt(path, request, response));
    return response;
  }

  // Passes each message to `visit` until the stream ends or `visit` returns an error.
  template <typename Message, typename Visitor>
  absl::Status ReadAll(grpc::ClientReader<Message>& reader, Visitor visit) {
    absl::Status status;
    for (Message message; status.ok() && reader.Read(&message);) status = visit(message);
    if (!status.ok()) context_.TryCancel();
    status.Update(Outcome(reader.Finish()));
    return status;
  }

  using StartUpload = absl::FunctionRef<std::unique_ptr<grpc::ClientWriter<v1::Chunk>>(v1::Blob* stored)>;
  // Uploads a file and returns its SHA-256. If `sent` is GetUpload's answer, only the rest of the file is sent, and the
  // coordinator retains what arrives even if the call breaks.
  absl::StatusOr<std::string> SendFile(const fs::path& path, StartUpload start, const v1::Blob& sent = {});

  using StartDownload = absl::FunctionRef<std::unique_ptr<grpc::ClientReader<v1::Chunk>>(int64_t offset)>;
  // Downloads a file, which appears at `path` either whole and with that digest or not at all. If the call breaks, a
  // hidden file beside `path` retains what has arrived, and the next call resumes from there.
  absl::Status ReceiveFile(StartDownload start, const fs::path& path, const std::string& sha256);

 private:
  absl::Status UnaryAt(const char* path, const google::protobuf::MessageLite& request,
                       google::protobuf::MessageLite& response);

  const Connection& connection_;
  const CancellationToken& stop_;
  grpc::ClientContext context_;
  CancellationToken::Listener cancel_on_stop_;
};

// Asks either service's GetUpload how much of a file the coordinator already has, for SendFile. For a small file that
// is not worth a call, so the result is empty.
template <typename Stub>
absl::StatusOr<v1::Blob> QueryPartialUpload(const Connection& connection, const CancellationToken& stop, Stub& stub,
                                            const fs::path& path) {
  std::error_code error;
  if (fs::file_size(path, error) < (uintmax_t{4} << 20) || error) return v1::Blob();
  v1::UploadRequest request;
  ASSIGN_OR_RETURN(*request.mutable_sha256(), DigestOfFile(fs::canonical(path, error)));
  return Call(connection, stop).Unary(stub, &Stub::GetUpload, request);
}

}  // namespace wheelfarm
