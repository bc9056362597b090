// What the command and the worker share in calling the coordinator.
#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>
#include <grpcpp/channel.h>
#include <grpcpp/client_context.h>
#include <grpcpp/impl/codegen/proto_utils.h>
#include <grpcpp/support/sync_stream.h>

#include <memory>
#include <string>

#include "common/base/files.h"
#include "common/base/network.h"
#include "common/base/status.h"
#include "common/base/stop_flag.h"
#include "wheelfarm/v1/job.pb.h"

namespace wheelfarm {

inline constexpr absl::Duration kCallTimeout = absl::Seconds(60);

struct Connection {
  // Connects when first used, and again after a break.
  Connection(HostPort address, std::string token);

  HostPort address;
  // May be empty.
  std::string token;
  std::shared_ptr<grpc::Channel> channel;
};

// One call. Raising `stop` cancels it.
class Call {
 public:
  Call(const Connection& connection, const StopFlag& stop, absl::Duration timeout = kCallTimeout);

  grpc::ClientContext* context() { return &context_; }

  // The call's outcome, with gRPC's own failures put in words that name the fix.
  absl::Status Outcome(const grpc::Status& status) const;

  template <typename Stub, typename Request, typename Response>
  absl::StatusOr<Response> Unary(Stub& stub,
                                 grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&, Response*),
                                 const Request& request) {
    Response response;
    RETURN_IF_ERROR(Outcome((stub.*method)(&context_, request, &response)));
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

  // Sends a whole file. `stored` is the writer's response, which is checked against what was sent.
  absl::Status SendFile(const fs::path& path, grpc::ClientWriter<v1::Chunk>& writer, const v1::Blob& stored);

  // The file appears whole and with that digest, or not at all.
  absl::Status ReceiveFile(grpc::ClientReader<v1::Chunk>& reader, const fs::path& path, absl::string_view sha256);

 private:
  const Connection& connection_;
  const StopFlag& stop_;
  grpc::ClientContext context_;
  StopFlag::Listener cancel_on_stop_;
};

}  // namespace wheelfarm
